"""From arguments to settings."""

import os
from collections.abc import Sequence

from skillpack.cli.options import Flags
from skillpack.errors import UsageError
from skillpack.settings.load import load_settings
from skillpack.settings.model import Settings


def settings_for(sources: Sequence[str], flags: Flags) -> Settings:
    given = flags | {"sources": list(sources) or os.environ.get("SKILLPACK_SOURCES", "").split()}
    return load_settings(given | ({"directories": False} if flags.get("no_directories") else {}))


def first(words: list[str], command: str, what: str) -> tuple[str, list[str]]:
    if not words:
        article = "an" if what[0] in "AEIOU" else "a"
        raise UsageError(f"{command} needs {article} {what}: skillpack {command} {what}")
    return words[0], words[1:]
