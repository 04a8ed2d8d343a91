"""The kinds of term in the index. A skill's head is its name, description and keywords.

stem      a word of the body
^stem     a word of the head, counted apart because few skills are about a word that many mention
^one two  neighbouring words of the head
^_word    a stop word of the head, alone or in a pair: descriptions quote requests such as "why is my build slow"
~word     a word of the head as it was written, which also makes it a candidate for typos and prefixes
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

HEAD = "^"
SPELLING = "~"
STOP = "_"


def content(tokens: Iterable[str]) -> list[str]:
    return [token for token in tokens if token[0] != STOP]


def pairs(tokens: Sequence[str]) -> list[str]:
    """Neighbours, both with and without the stop words between them."""
    with_stop_word = (pair for pair in pairwise(tokens) if STOP in (pair[0][0], pair[1][0]))
    return [f"{HEAD}{one} {two}" for one, two in (*pairwise(content(tokens)), *with_stop_word)]
