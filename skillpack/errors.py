"""Errors, typed by what to do next. Each message names its cause and the next step."""

from collections.abc import Iterable


class UsageError(Exception):
    """The call or a setting is wrong: a person or agent must change it."""


class MissingError(UsageError):
    """What was asked for is not in this snapshot. If it is `perhaps_newer`, another replica may already have it."""

    def __init__(self, message: str, *, perhaps_newer: bool = False) -> None:
        super().__init__(message)
        self.perhaps_newer = perhaps_newer


class CacheError(Exception):
    """The cache cannot be read or written."""


class IndexingError(CacheError):
    """The search index is built after its snapshot is published, and is not ready yet: ask again in a moment."""


class DamagedError(CacheError):
    """A cache file no longer holds what was written to it: it must be deleted and filled again."""

    def __init__(self, path: str) -> None:
        super().__init__(f"the cache file {path} is damaged; the next sync fetches its content again")
        self.path = path


def suggestion(word: str, known: Iterable[str], count: int = 1) -> str:
    """A sentence that offers the nearest known words, or nothing where none is near."""
    import difflib

    nearest = difflib.get_close_matches(word.lower(), list(known), count)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
