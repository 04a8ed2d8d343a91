"""Names that are safe in a URI, a prompt and a folder."""

import re
import unicodedata
from collections.abc import Callable
from itertools import count

GENERIC_FOLDERS = ("skills", "commands")
"""These tell nothing about what is in them, so they qualify no name."""
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


def is_valid(name: str) -> bool:
    return len(name) <= 64 and _NAME.fullmatch(name) is not None


def slug(text: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^a-z0-9]+", "-", letters.lower()).strip("-")[:64].rstrip("-")


def as_qualifier(folder: str) -> str:
    return re.sub(r"[^a-z0-9_.]+", "-", folder.lower())[:64].strip("-._")


def unused(wanted: str, taken: Callable[[str], bool]) -> str:
    return next(name for number in count(1) if not taken(name := wanted if number == 1 else f"{wanted}-{number}"))
