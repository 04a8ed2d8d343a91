"""From arguments to settings."""

import os
import re
from collections.abc import Sequence

from skillpack.cli.options import Flags
from skillpack.errors import UsageError
from skillpack.settings.load import load_settings
from skillpack.settings.model import Settings


def settings_for(sources: Sequence[str], flags: Flags) -> Settings:
    given = flags | {"sources": list(sources) or sources_from_variable()}
    return load_settings(given | ({"directories": False} if flags.get("no_directories") else {}))


def sources_from_variable() -> list[str]:
    text = os.environ.get("SKILLPACK_SOURCES", "")
    # Each half of such a password would pass for a source's address, and be shown.
    if re.search(r"://[^/\s]*:[^/\s]*@[^/\s]*\s.*@", text):
        raise UsageError("SKILLPACK_SOURCES seems to have a space inside a password. Write it as %20.")
    return text.split()


def first(words: list[str], command: str, what: str) -> tuple[str, list[str]]:
    if not words:
        article = "an" if what[0] in "AEIOU" else "a"
        raise UsageError(f"{command} needs {article} {what}: skillpack {command} {what}")
    return words[0], words[1:]
