"""Add to a query the words of the view that its own words may stand for."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from skillpack.snapshots.search import spelling
from skillpack.snapshots.search.segments import SPELLING
from skillpack.snapshots.search.view import View
from skillpack.snapshots.search.words import is_unspaced, stem

_MOST_DOUBTED = 6
_MOST_GUESSES = 12
_TRUST_FOR_UNKNOWN = 0.7
_TRUST_FOR_KNOWN = 0.3


def guess(view: View, query_words: Sequence[str], known: Container[str], *, terse: bool) -> dict[str, float]:
    """Stems, each with how far to trust it. `known` holds the query's stems that the view has."""
    doubted = [
        word
        for word in dict.fromkeys(query_words)
        if len(word) > 1
        and not (word.isdigit() or is_unspaced(word))
        and (terse or stem(word) not in known or spelling.is_numeronym(word))
    ][:_MOST_DOUBTED]
    if not doubted:
        return {}
    # A candidate is ranked by its slips: a completion has none.
    candidates: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
    for spellings in view.spellings():
        for word in doubted:
            if spelling.is_numeronym(word):
                candidates[word].update((0, full) for full in spelling.spelled_out(word, spellings))
                continue
            if len(word) > 2 or stem(word) not in known:
                candidates[word].update((0, full) for full in spelling.completions(word, spellings))
            if len(word) > 3 and word.isalpha() and stem(word) not in known:
                candidates[word].update(spelling.corrections(word, spellings))
    trusted: dict[str, float] = {}
    for word, found in candidates.items():
        frequencies = _nearest_in_view(view, found)
        is_meant = stem(word) in known and not spelling.is_numeronym(word)
        trust = _TRUST_FOR_KNOWN if is_meant else _TRUST_FOR_UNKNOWN
        for term, frequency in frequencies.items():
            if term != stem(word):
                # The commonest reading is the likeliest, and a rare one must not win by its rarity.
                trusted[term] = max(trusted.get(term, 0), trust * (frequency / max(frequencies.values())) ** 0.3)
    return trusted


def _nearest_in_view(view: View, candidates: Iterable[tuple[int, str]]) -> dict[str, int]:
    """The stems of the nearest candidates, with how many skills use them."""
    ordered = [word for _, word in sorted(candidates, key=lambda found: (found[0], len(found[1]), found[1]))]
    frequencies: dict[str, int] = {}
    taken = 0
    # The limit counts only words of the view, or a hidden skill could push a visible word out.
    for start in range(0, len(ordered), 16):
        batch = ordered[start : start + 16]
        visible = view.match([SPELLING + word for word in batch]).frequencies
        for word in batch:
            if frequency := visible.get(SPELLING + word):
                frequencies[stem(word)] = frequencies.get(stem(word), 0) + frequency
                taken += 1
                if taken == _MOST_GUESSES:
                    return frequencies
    return frequencies
