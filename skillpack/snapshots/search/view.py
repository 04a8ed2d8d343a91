"""The index as one caller sees it. Skills outside the view count for nothing, not even in word frequencies."""

import heapq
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


class Matches(NamedTuple):
    frequencies: dict[str, int]  # Only of terms that some skill of the view holds.
    postings: list[dict[str, bytes]]  # For each window.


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
        matches = Matches({}, [])
        for window in self._windows:
            found = segments.read_postings(window.database, window.segment, terms)
            matches.postings.append(found)
            for term, packed in found.items():
                if count := postings.count(packed, window.visible):
                    matches.frequencies[term] = matches.frequencies.get(term, 0) + count
        return matches

    def spellings(self) -> Iterator[str]:
        """Lists of words, which may include words from outside the view."""
        return (segments.read_spellings(window.database, window.segment) for window in self._windows)

    def best(self, matches: Matches, weights: Mapping[str, int], limit: int) -> dict[str, int]:
        """The highest scores by served name. Scores are integers, so the order of adding cannot change them."""
        leaders: list[tuple[int, str]] = []
        for window, found in zip(self._windows, matches.postings, strict=True):
            weighted = [(packed, weights[term]) for term, packed in found.items() if term in weights]
            if not weighted:
                continue
            scores = list(compress(postings.total(weighted, window.segment.size), window.visible))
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
