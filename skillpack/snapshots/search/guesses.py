"""Find the words of the view that a query's own words may stand for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skillpack.snapshots.search import spelling, words
from skillpack.snapshots.search.query import Query
from skillpack.snapshots.search.terms import HEAD, SPELLING
from skillpack.snapshots.search.view import View

_MOST_DOUBTED = 5
_MOST_GUESSES = 12
_ODDS_OF_A_SLIP = 0.1
_TRUST_IF_TERSE = 1.2
_TRUST_IN_SENTENCE = 0.7  # There, an unknown word is as often a name or an identifier as a mistake.
_TRUST_BESIDE_KNOWN_WORD = 0.25


class Guesses(NamedTuple):
    stems: dict[str, float]  # Stems that the query lacks, each with how far to trust it.
    explained: set[str]  # The query's words that led to a guess.


def guess(view: View, query: Query, frequencies: Counter[str]) -> Guesses:
    doubted: dict[str, bool] = {}
    for word in query.words:
        stem = words.stem(word)
        known = (stem in frequencies or HEAD + stem in frequencies) and not spelling.is_numeronym(word)
        shortest = 2 if query.is_terse and not known else 3
        if len(word) >= shortest and words.has_spelling(word) and (query.is_terse or not known):
            doubted[word] = known
            if len(doubted) == _MOST_DOUBTED:
                break
    guesses = Guesses({}, set())
    if not doubted:
        return guesses

    candidates: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
    for spellings in view.spellings():
        for word, known in doubted.items():
            candidates[word].update(_candidates(word, spellings, known=known))

    usual_trust = _TRUST_IF_TERSE if query.is_terse else _TRUST_IN_SENTENCE
    for word, found in candidates.items():
        odds = _odds(view, found)
        trust = _TRUST_BESIDE_KNOWN_WORD if doubted[word] else usual_trust
        for stem in odds.keys() - query.stems.keys():
            # A rare word scores highly, so an unlikely reading must be held back or it would win.
            likelihood = (odds[stem] / max(odds.values())) ** 0.4
            guesses.stems[stem] = max(guesses.stems.get(stem, 0), trust * likelihood)
            guesses.explained.add(word)
    return guesses


def _candidates(word: str, spellings: str, *, known: bool) -> Iterator[tuple[int, str]]:
    """Each comes with its number of slips, and a longer form has none."""
    if spelling.is_numeronym(word):
        yield from ((0, full) for full in spelling.spelled_out(word, spellings))
        return
    yield from ((0, full) for full in spelling.completions(word, spellings))
    if not known and len(word) > 3 and word.isalpha():
        yield from spelling.corrections(word, spellings)


def _odds(view: View, candidates: Iterable[tuple[int, str]]) -> dict[str, float]:
    """The stems of the nearest candidates. The more skills use one, the likelier it is."""
    ordered = sorted(candidates, key=lambda candidate: (candidate[0], len(candidate[1]), candidate[1]))
    odds: defaultdict[str, float] = defaultdict(float)
    taken = 0
    # The limit counts only words of the view, or a hidden skill could push a visible word out.
    for start in range(0, len(ordered), _MOST_GUESSES):
        batch = ordered[start : start + _MOST_GUESSES]
        frequencies = view.match([SPELLING + word for _, word in batch]).frequencies
        for slips, word in batch:
            if frequency := frequencies[SPELLING + word]:
                odds[words.stem(word)] += frequency * _ODDS_OF_A_SLIP**slips
                taken += 1
                if taken == _MOST_GUESSES:
                    return odds
    return odds
