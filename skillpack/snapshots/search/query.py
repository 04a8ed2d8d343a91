"""A query as weighted terms."""

import math
from collections import Counter
from collections.abc import Mapping

from skillpack.snapshots.search import terms, words
from skillpack.snapshots.search.terms import HEAD, SPELLING, STOP

_MOST_WORDS = 250
_TERSE_WORDS = 3
_OPENING_WORDS = 10  # A request tends to state its task first and its circumstances later.
_STOP_WORD_WEIGHT = 0.5
_PAIR_WEIGHT = 0.4
_STOP_PAIR_WEIGHT = 0.25
_SPELLING_WEIGHT = 0.15
_HEAD_SHARE = 0.7  # How much of a head word's rarity is measured among heads; the rest is among bodies.
_SCALE = 64  # Keeps integer weights precise, and the longest query's score within 32 bits.


class Query:
    def __init__(self, text: str) -> None:
        written = words.split(text)[:_MOST_WORDS]
        tokens = [words.token(word) for word in written]
        self.words = [word for word in written if word not in words.STOP_WORDS]
        self.is_terse = len(self.words) <= _TERSE_WORDS
        stems = terms.content(tokens)
        self.stems: dict[str, float] = {}
        for position, stem in enumerate(stems):
            if stem not in self.stems:
                count = stems.count(stem)
                self.stems[stem] = 2 * count / (count + 1) * (1 + 0.5 * _OPENING_WORDS / (_OPENING_WORDS + position))
        # Wording only reorders the skills that hold one of the stems.
        self.wording = {HEAD + token: _STOP_WORD_WEIGHT for token in tokens if token[0] == STOP}
        self.wording |= {pair: _STOP_PAIR_WEIGHT if STOP in pair else _PAIR_WEIGHT for pair in terms.pairs(tokens)}
        self.wording |= {SPELLING + word: _SPELLING_WEIGHT for word in self.words if words.has_spelling(word)}


def stem_terms(stems: Mapping[str, float]) -> list[str]:
    return [mark + stem for stem in stems for mark in ("", HEAD)]


def weigh_stems(stems: Mapping[str, float], frequencies: Counter[str], size: int) -> dict[str, int]:
    weights = {}
    for stem, weight in stems.items():
        in_heads = _rarity(frequencies[HEAD + stem], size)
        anywhere = min(in_heads, _rarity(frequencies[stem], size))
        weights[stem] = _whole(weight * anywhere)
        weights[HEAD + stem] = _whole(weight * (_HEAD_SHARE * in_heads + (1 - _HEAD_SHARE) * anywhere))
    return weights


def weigh_wording(wording: Mapping[str, float], frequencies: Counter[str], size: int) -> dict[str, int]:
    return {term: _whole(weight * _rarity(frequencies[term], size)) for term, weight in wording.items()}


def _rarity(frequency: int, size: int) -> float:
    return math.log((size + 1) / (frequency + 0.5))


def _whole(weight: float) -> int:
    return max(1, round(weight * _SCALE))
