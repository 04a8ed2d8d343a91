"""Rank a view's skills for a query. The order depends on the view's skills and the query, and on nothing else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from skillpack.snapshots.database import Database
from skillpack.snapshots.search import words
from skillpack.snapshots.search.guesses import Guesses, guess
from skillpack.snapshots.search.names import Names, base_name
from skillpack.snapshots.search.query import Query, stem_terms, weigh_stems, weigh_wording
from skillpack.snapshots.search.segments import MergedAwayError
from skillpack.snapshots.search.terms import HEAD
from skillpack.snapshots.search.view import NotIndexedError, View

__all__ = ["NotIndexedError", "Searcher"]

_MOST_CHARACTERS = 4000
_MOST_RESULTS = 200
_POOL = 300  # More than the results, since copies sink.
_NAMED_BONUS = 0.2
_COPY_FACTOR = 0.85
_REPEAT_FACTOR = 0.6
# Shares of the best score, for a name that a terse query starts or abbreviates.
_START_SHARE = 0.3
_ABBREVIATION_SHARE = 0.6
_EXPLAINED_FACTOR = 0.4


class Searcher:
    """`parts` is the whole view: each source's database, with its versions by served name. Safe between threads."""

    def __init__(self, parts: Sequence[tuple[Database, Mapping[str, str]]]) -> None:
        self._parts = parts
        self._view = self._open_view()
        self._names = Names(name for _, served in parts for name in served)

    def search(self, query: str) -> list[str]:
        """Served names, best first."""
        text = query[:_MOST_CHARACTERS].strip()
        while True:
            try:
                scores = self._score(self._view, text)
                break
            except MergedAwayError:
                self._view = self._open_view()
        ranked = [*self._names.exact(text), *_order(scores), *self._names.copies(text)]
        return list(dict.fromkeys(ranked))[:_MOST_RESULTS]

    def _open_view(self) -> View:
        while True:
            with suppress(MergedAwayError):
                return View(self._parts)

    def _score(self, view: View, text: str) -> dict[str, float]:
        query = Query(text)
        matches = view.match([*stem_terms(query.stems), *query.wording])
        frequencies = matches.frequencies
        guesses = guess(view, query, frequencies)
        matches.include(view.match(stem_terms(guesses.stems)))
        stems = query.stems | guesses.stems
        subject = weigh_stems(stems, frequencies, view.size)
        wording = weigh_wording(query.wording, frequencies, view.size)
        scores = {
            name: score * (1 + _NAMED_BONUS * _coverage(name, stems) ** 2)
            for name, score in view.best(matches, subject, wording, _POOL).items()
        }
        if query.is_terse:
            best = max(scores.values(), default=1)
            for name, share in self._resembling(text, query, guesses, frequencies).items():
                scores[name] = scores.get(name, 0) + share * best
        return scores

    def _resembling(self, text: str, query: Query, guesses: Guesses, frequencies: Counter[str]) -> dict[str, float]:
        shares = dict.fromkeys(islice(self._names.starting(text), _POOL), _START_SHARE)
        for word in query.words:
            # A word that skills use as it stands is taken for an abbreviation only where it is a name's initials.
            is_word = HEAD + words.stem(word) in frequencies
            if not is_word or len(query.words) == 1:
                # A typo or a prefix is the likelier reading of a word that could be either.
                part = (_EXPLAINED_FACTOR if word in guesses.explained and not is_word else 1) / len(query.words)
                for name, kept in self._names.abbreviated(word, initials_only=is_word).items():
                    shares[name] = max(shares.get(name, 0), (_ABBREVIATION_SHARE + kept) * part)
        return shares


def _coverage(name: str, stems: Mapping[str, float]) -> float:
    """The share of a name's words that the query holds."""
    parts = [words.stem(part) for part in base_name(name).split("-") if part not in words.STOP_WORDS]
    return sum(min(1, stems.get(part, 0)) for part in parts) / max(1, len(parts))


def _order(scores: Mapping[str, float]) -> list[str]:
    """A copy must match clearly better to pass the preferred skill, and each further copy of one name sinks."""
    seen: Counter[str] = Counter()
    keys = []
    for name in sorted(scores, key=lambda name: (-scores[name], "/" in name, name)):
        base = base_name(name)
        factor = 1 if name == base else _COPY_FACTOR * _REPEAT_FACTOR ** seen[base]
        seen[base] += 1
        keys.append((-scores[name] * factor, name))
    return [name for _, name in sorted(keys)]
