"""How strongly a skill is about each of its terms. It depends on that skill alone, so it never needs recomputing."""

from collections import Counter
from functools import lru_cache
from itertools import chain

from skillpack.snapshots.search.segments import SPELLING
from skillpack.snapshots.search.words import chunks, is_unspaced, stem, words


class Weigher:
    def __init__(self) -> None:
        self._stems = lru_cache(100_000)(lambda chunk: tuple(map(stem, words(chunk))))

    def impacts(self, name: str, description: str, keywords: str, body: str) -> dict[str, int]:
        found: dict[str, float] = {}
        for text, weight, usual in ((body[:65536], 40, 800), (f"{description} {keywords}", 50, 40), (name, 40, 3)):
            counts = Counter(chain.from_iterable(map(self._stems, chunks(text))))
            half = 1.2 * (0.4 + 0.6 * counts.total() / usual)
            for term, count in counts.items():
                found[term] = found.get(term, 0) + weight * count / (count + half)
        for word in words(f"{name} {description} {keywords}"):
            if not is_unspaced(word):
                found[SPELLING + word] = 1
        return {term: min(255, int(impact) + 1) for term, impact in found.items()}
