"""The patterns of `include` and `exclude`."""

import re
from collections.abc import Callable, Iterable

from skillpack.formats.slugs import GENERIC_FOLDERS, as_qualifier


def checked(text: str) -> str:
    """A pattern as the config file has it. Raises ValueError with what it expected."""
    pattern = text.strip()
    try:
        if re.search(r"[\\\[!]", pattern):  # No other can be wrong, and a stdio client would wait for the import.
            _matcher((pattern,))
    except (ValueError, re.error):
        raise ValueError(f"written as in .gitignore, with / between folders, which {pattern!r} is not") from None
    return pattern


class Patterns:
    def __init__(self, patterns: tuple[str, ...]) -> None:
        self.matches = _matcher(patterns)
        self._qualified = tuple(pattern for pattern in patterns if re.fullmatch(r"!?[^/.][^/]*/[^/]+", pattern))
        self._matches_qualified = _matcher(self._qualified)

    def cover(self, name: str, path: str) -> bool:
        """By path, by name or as QUALIFIER/NAME, whether or not a rival makes it go by that today."""
        return self.matches(name) or self.matches(path) or any(map(self._matches_qualified, self._names(name, path)))

    def _names(self, name: str, path: str) -> Iterable[str]:
        folders = path.split("/")[:-1] if self._qualified and name else ()
        return (f"{as_qualifier(folder)}/{name}" for folder in folders if folder not in (*GENERIC_FOLDERS, name))


def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns)
    return lambda path: bool(path) and spec.match_file(path)
