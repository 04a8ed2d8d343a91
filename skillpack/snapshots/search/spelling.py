"""What a word may have been meant as: a longer word, a near spelling, or the word behind a form like `k8s`."""

import re
from collections.abc import Iterator

_NUMERONYM = re.compile(r"([a-z])([1-9][0-9]?)([a-z])")


def completions(word: str, spellings: str) -> Iterator[str]:
    at = spellings.find("\n" + word)
    # The spellings are sorted, so the completions follow each other.
    while at >= 0 and spellings.startswith(word, at + 1):
        start, at = at + 1, spellings.index("\n", at + 1)
        if at - start > len(word):
            yield spellings[start:at]


def is_numeronym(word: str) -> bool:
    return _NUMERONYM.fullmatch(word) is not None


def spelled_out(numeronym: str, spellings: str) -> Iterator[str]:
    length = int(numeronym[1:-1]) + 2
    return (word for word in completions(numeronym[0], spellings) if len(word) == length and word[-1] == numeronym[-1])


def corrections(word: str, spellings: str) -> Iterator[tuple[int, str]]:
    """Words within one slip of this one, or two if it is long, each with its number of slips."""
    allowed = 2 if len(word) >= 9 else 1
    # One slip leaves the start or the end intact. Two slips are found only where they do too.
    kept = min(3, (len(word) - 1) // 2)
    letters = set(word)
    for candidate in {*completions(word[:kept], spellings), *_ending(word[-kept - (len(word) == 4) :], spellings)}:
        if abs(len(candidate) - len(word)) <= allowed and len(letters.difference(candidate)) <= allowed:
            slips = _slips(word, candidate, allowed)
            if slips <= allowed:
                yield slips, candidate


def _ending(end: str, spellings: str) -> Iterator[str]:
    at = -1
    while (at := spellings.find(end + "\n", at + 1)) >= 0:
        yield spellings[spellings.rindex("\n", 0, at) + 1 : at + len(end)]


def _slips(one: str, other: str, allowed: int) -> int:
    """Letters added, dropped, changed or swapped. The count stops once it is above `allowed`."""
    if one == other:
        return 0
    if allowed == 0:
        return 1
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other[1:]), (one[1:], other), (one, other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return 1 + min(_slips(left, right, allowed - 1) for left, right in rests)
