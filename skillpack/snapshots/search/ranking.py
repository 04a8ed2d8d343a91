"""Rank a view's skills for a query. The order depends on the view's skills and the query, and on nothing else."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from skillpack.snapshots.database import Database
from skillpack.snapshots.search.guesses import guess
from skillpack.snapshots.search.names import Names
from skillpack.snapshots.search.segments import MergedAwayError
from skillpack.snapshots.search.view import NotIndexedError, View
from skillpack.snapshots.search.words import stem, words

__all__ = ["NotIndexedError", "Searcher"]

_MOST_RESULTS = 200


class Searcher:
    def __init__(self, parts: Sequence[tuple[Database, Mapping[str, str]]]) -> None:
        self._parts = parts
        self._view = self._open_view()
        self._names = Names(name for _, served in parts for name in served)

    def search(self, query: str) -> list[str]:
        query = query[:4000].strip()
        while True:
            try:
                scores = self._score(self._view, query)
                break
            except MergedAwayError:
                self._view = self._open_view()
        ranked = sorted(scores, key=lambda name: (-scores[name] * (0.8 if "/" in name else 1), name))
        loose = [] if ranked else list(self._names.abbreviated(query.lower()[:20]))
        return list(dict.fromkeys(self._names.exact(query) + ranked + loose))[:_MOST_RESULTS]

    def _open_view(self) -> View:
        while True:
            with suppress(MergedAwayError):
                return View(self._parts)

    def _score(self, view: View, query: str) -> dict[str, int]:
        found = words(query)[:200]
        terms = dict.fromkeys(map(stem, found), 1.0)
        terms = guess(view, found, view.match(terms).frequencies, terse=len(found) < 4) | terms
        matches = view.match(terms)
        weights = {t: round(100 * terms[t] * math.log(1 + view.size / n)) for t, n in matches.frequencies.items()}
        return view.best(matches, weights, _MOST_RESULTS)
