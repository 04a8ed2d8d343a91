"""Match a query against served names: whole, by their start, or as an abbreviation."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from skillpack.snapshots.search.words import fold, without_symbols

_SEPARATORS = re.compile(r"(?:[^\w/]|_)+")
_ABBREVIATION = re.compile(r"[a-z][a-z0-9]{2,39}")
_MOST_CANDIDATES = 500


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        # One string, with a line for each name, is small and can be scanned without a Python loop.
        self._lines = "\n".join(["", *map(_key, self._names), ""]).encode()
        self._joined_lines = self._lines.translate(None, b"-/")

    def exact(self, query: str) -> list[str]:
        """The skill of this name, whatever its case, accents and separators."""
        keys = [_query_key(query)]
        if "-" in (plain := _key(query)):  # `ASP.NET` is asp-net too, but `C#` is not c.
            keys.append(plain)
        for key in keys:
            line = f"\n{key}\n".encode().translate(None, b"-/")
            if found := list(self._at(self._joined_lines, _offsets(self._joined_lines, line))):
                return sorted(found, key=lambda name: (name != query, _key(name) != key))
        return []

    def copies(self, query: str) -> Iterator[str]:
        """The skills that lost this name to another."""
        return self._around(b"/", query, b"\n")

    def starting(self, query: str) -> Iterator[str]:
        return self._around(b"\n", query, b"")

    def abbreviated(self, word: str, *, initials_only: bool) -> dict[str, float]:
        """The names that a word shortens, each with the share of its letters that the word keeps."""
        if not _ABBREVIATION.fullmatch(word):
            return {}
        first, rest = word[0], word[1:]
        if initials_only:
            pattern = f"{first}(?<=[\n/]{first})" + "".join(f"[^-/\n]*+-{letter}" for letter in rest) + "[^-/\n]*+\n"
        else:
            pattern = f"{first}(?<=[-\n/]{first})" + "".join(f"[^{letter}/\n]*+{letter}" for letter in rest) + ".*"
        offsets = (match.start() for match in re.finditer(pattern.encode(), self._lines))
        bases = {name: _key(base_name(name)) for name in islice(self._at(self._lines, offsets), _MOST_CANDIDATES)}
        return {name: len(word) / len(base) for name, base in bases.items() if _shortens(word, base.split("-"))}

    def _around(self, before: bytes, query: str, after: bytes) -> Iterator[str]:
        key = _query_key(query).encode()
        return self._at(self._lines, _offsets(self._lines, before + key + after) if key else ())

    def _at(self, lines: bytes, offsets: Iterable[int]) -> Iterator[str]:
        line, counted = -1, 0
        for offset in offsets:
            line += lines.count(b"\n", counted, offset)
            counted = offset
            yield self._names[line]


def base_name(served: str) -> str:
    return served.rpartition("/")[2]


def _key(name: str) -> str:
    return _SEPARATORS.sub("-", fold(name)).strip("-")


def _query_key(query: str) -> str:
    return _key(without_symbols(query).decode())


def _offsets(lines: bytes, text: bytes) -> Iterator[int]:
    offset = 0
    while offset := lines.find(text, offset) + 1:
        yield offset


def _shortens(word: str, parts: list[str]) -> bool:
    """Whether the word takes its letters, in order, from neighbouring parts, and each part's first among them."""
    reached: set[int] = set()
    for part in parts:
        starts, reached = reached | {0}, set()
        for position in starts:
            if part.startswith(word[position]):
                letters = iter(part)
                while word[position] in letters:
                    position += 1
                    if position == len(word):
                        return True
                    reached.add(position)
    return False
