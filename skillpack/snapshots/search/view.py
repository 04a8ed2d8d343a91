"""The index as one caller sees it. Skills outside the view count for nothing, not even in word frequencies."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import NamedTuple

from skillpack.snapshots.database import Database
from skillpack.snapshots.search import postings, segments
from skillpack.snapshots.search.segments import Segment


class NotIndexedError(Exception):
    """A skill of the view is not in the index yet: try again when the sync has finished."""


class _Window(NamedTuple):
    """The part of one segment that is in the view."""

    database: Database
    segment: Segment
    visible: bytes
    names: list[str]  # One for each visible slot.

    def totals(self, found: Mapping[str, bytes], weights: Mapping[str, int]) -> Iterator[int]:
        weighted = [(packed, weights[term]) for term, packed in found.items() if term in weights]
        return compress(postings.total(weighted, self.segment.size), self.visible)


class Matches(NamedTuple):
    frequencies: Counter[str]  # How many skills of the view hold each term. A term that none holds is absent.
    postings: list[dict[str, bytes]]  # For each window.

    def include(self, other: "Matches") -> None:
        """Take in the matches of further terms."""
        self.frequencies.update(other.frequencies)
        for found, more in zip(self.postings, other.postings, strict=True):
            found.update(more)


class View:
    def __init__(self, parts: Sequence[tuple[Database, Mapping[str, str]]]) -> None:
        # A version counts once, however many names and sources serve it.
        unplaced: dict[str, str] = {}
        self._aliases: dict[str, list[str]] = {}
        for _, served in parts:
            for name, version in served.items():
                if (first := unplaced.setdefault(version, name)) != name:
                    self._aliases.setdefault(first, []).append(name)
        self.size = len(unplaced)
        self._windows = [window for database, served in parts for window in _place(database, served, unplaced)]

    def match(self, terms: Collection[str]) -> Matches:
        matches = Matches(Counter(), [])
        keys = segments.keys(terms)
        for window in self._windows:
            found = segments.read_postings(window.database, window.segment, keys)
            matches.postings.append(found)
            for term, packed in found.items():
                if count := postings.count(packed, window.visible):
                    matches.frequencies[term] += count
        return matches

    def spellings(self) -> Iterator[str]:
        """Lists of words, which may include words from outside the view."""
        return (segments.read_spellings(window.database, window.segment) for window in self._windows)

    def best(
        self, matches: Matches, subject: Mapping[str, int], wording: Mapping[str, int], limit: int
    ) -> dict[str, int]:
        """The highest scores among skills that hold a term of the subject, by served name.

        Scores are integers, so the order of adding cannot change them.
        """
        leaders: list[tuple[int, str]] = []
        for window, found in zip(self._windows, matches.postings, strict=True):
            if found.keys().isdisjoint(subject):
                continue
            totals = zip(window.totals(found, subject), window.totals(found, wording), strict=True)
            scores = [main and main + extra for main, extra in totals]
            floor = -leaders[-1][0] if len(leaders) == limit else max(1, heapq.nlargest(limit, scores)[-1])
            entrants = [(-score, name) for score, name in zip(scores, window.names, strict=True) if score >= floor]
            aliases = [(score, alias) for score, name in entrants for alias in self._aliases.get(name, ())]
            leaders = sorted(chain(leaders, entrants, aliases))[:limit]
        return {name: -score for score, name in leaders}


def _place(database: Database, served: Mapping[str, str], unplaced: dict[str, str]) -> Iterator[_Window]:
    """Find a source's versions in its segments, and take them out of `unplaced`."""
    wanted = set(served.values())
    for segment in segments.list_segments(database):
        visible = bytearray(segment.size)
        names = []
        for slot, version in enumerate(segments.read_versions(database, segment)):
            if version in wanted:
                wanted.remove(version)
                if version in unplaced:
                    visible[slot] = 255
                    names.append(unplaced.pop(version))
        if names:
            yield _Window(database, segment, bytes(visible), names)
    if wanted:
        raise NotIndexedError(f"the search index in {database.path} lacks {len(wanted)} of its skills")
