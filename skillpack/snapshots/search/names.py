"""Match a query against served names: whole, by their start, or as an abbreviation."""

import re
from collections.abc import Iterable, Iterator

from skillpack.snapshots.search.words import fold

_SEPARATORS = re.compile(r"[^\w/\n]+|_")


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        # One string, with a line for each name, is small and can be scanned without a Python loop.
        self._lines = "\n".join(["", *map(_key, self._names), ""]).encode()

    def exact(self, query: str) -> list[str]:
        """The skill of this name, whatever its case and separators, and then the copies that lost the name to it."""
        key = _key(query).encode()
        if not key:
            return []
        whole = sorted(self._holding(b"\n" + key + b"\n"), key=lambda name: name != query)
        return whole + list(self._holding(b"/" + key + b"\n"))

    def starting(self, query: str) -> Iterator[str]:
        key = _key(query).encode()
        return self._holding(b"\n" + key) if key else iter(())

    def abbreviated(self, word: str) -> dict[str, float]:
        """The names that a word shortens, each with the share of its letters that the word keeps."""
        if not (word.isascii() and word.isalnum()):
            return {}
        in_order = word[0] + "".join(f"[^{letter}\n]*+{letter}" for letter in word[1:])
        found = {}
        for name in self._matching(re.compile(in_order.encode())):
            base = base_name(name)
            if _shortens(word, _key(base).split("-")):
                found[name] = len(word) / len(base)
        return found

    def _holding(self, text: bytes) -> Iterator[str]:
        start, line, counted = 0, -1, 0
        while (at := self._lines.find(text, start)) >= 0:
            line += self._lines.count(b"\n", counted, at + 1)
            start = counted = at + 1
            yield self._names[line]

    def _matching(self, pattern: re.Pattern[bytes]) -> Iterator[str]:
        line, counted = -1, 0
        for match in pattern.finditer(self._lines):
            line += self._lines.count(b"\n", counted, match.start())
            counted = match.start()
            yield self._names[line]


def base_name(served: str) -> str:
    return served.rpartition("/")[2]


def _key(name: str) -> str:
    return _SEPARATORS.sub("-", fold(name).replace("\n", " ")).strip("-")


def _shortens(word: str, parts: list[str]) -> bool:
    """Whether the word is made of letters, in order, of neighbouring parts, always including a part's first."""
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
