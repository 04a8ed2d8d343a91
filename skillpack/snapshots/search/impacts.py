"""How strongly a skill is about each of its terms. It depends on that skill alone, so it never needs recomputing."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from skillpack.snapshots.search import terms, words

_MOST_HEAD_CHARACTERS = 4096
_MOST_BODY_CHARACTERS = 100_000
_HEADING = re.compile(r"\n#{1,6} (.*)")
_EXCLUSION = re.compile(
    r"\b(?:(?:do not|don['\u2019]t|never) (?:use|trigger)|not for)\b.*?(?:\.\s|$|(?=\buse (?:for|when)\b))",
    re.IGNORECASE | re.DOTALL,
)


class _Field(NamedTuple):
    """BM25's settings, with a fixed usual length where BM25 has the catalog's average."""

    weight: int
    saturation: float
    length_penalty: float
    usual_length: int

    def add(self, impacts: dict[str, int], found: Iterable[str], length: int) -> None:
        counts = Counter(found)
        half = self.saturation * (1 - self.length_penalty + self.length_penalty * length / self.usual_length)
        by_count = {count: max(1, round(self.weight * count / (count + half))) for count in set(counts.values())}
        for term, count in counts.items():
            impacts[term] = impacts.get(term, 0) + by_count[count]


# The weights of the fields that share a kind of term must add up to 255 at most.
_NAME = _Field(100, 1.2, 0.6, 3)
_DESCRIPTION = _Field(115, 1.8, 0.4, 30)
_EXCLUDED = _Field(35, 1.2, 0, 1)
_BODY = _Field(160, 1.2, 0.7, 700)
_HEADINGS = _Field(40, 1.2, 0.6, 60)


class Weigher:
    """Remembers the words it has met, which is most of its speed."""

    def __init__(self) -> None:
        self._tokens = lru_cache(100_000)(lambda chunk: tuple(map(words.token, words.chunk_words(chunk))))
        self._stems = lru_cache(100_000)(lambda chunk: tuple(terms.content(self._tokens(chunk))))

    def impacts(self, name: str, description: str, keywords: str, body: str) -> dict[str, int]:
        impacts: dict[str, int] = {}
        body = body[:_MOST_BODY_CHARACTERS]
        for field, text in (_BODY, body), (_HEADINGS, " ".join(_HEADING.findall("\n" + body))):
            stems = list(chain.from_iterable(map(self._stems, words.chunks(text))))
            field.add(impacts, stems, len(stems))

        description = description[:_MOST_HEAD_CHARACTERS]
        purpose = f"{_EXCLUSION.sub(' ', description)} {keywords[:_MOST_HEAD_CHARACTERS]}"
        excluded = " ".join(_EXCLUSION.findall(description))
        for field, text in (_NAME, name), (_DESCRIPTION, purpose), (_EXCLUDED, excluded):
            tokens = list(chain.from_iterable(map(self._tokens, words.chunks(text))))
            found = [terms.HEAD + token for token in (*tokens, *words.lone_characters(text))]
            found += terms.pairs(tokens)
            found += [terms.SPELLING + word for word in words.split(text) if words.has_spelling(word)]
            field.add(impacts, found, len(terms.content(tokens)))
        return impacts
