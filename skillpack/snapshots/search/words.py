"""Text as words, the same way for skills and for queries."""

import re
import threading
import unicodedata
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

from skillpack.snapshots.search.terms import STOP

_LONGEST_WORD = 40
_STOP_WORDS_TEXT = """
    a about above after again all already also am an and another any anything are aren as at be because been before
    being below between both but by can cannot could couldn d did didn do does doesn doing don down during e each
    either else etc even ever every few for from further g had has hasn have haven having he her here hers hey hi him
    his how however i if in into is isn it its itself just let ll m may maybe me might more most much must my myself
    no nor not now of off on once only onto or other our ours out over own per please quite rather re really s same
    shall she should shouldn so some something still such t than thanks that the their theirs them then there these
    they this those though through to too under until up upon us ve very via vs was wasn we were weren what when
    whenever where whether which while who whom whose why will with within without won would wouldn yet you your yours
"""
STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())

# Thai, Lao, kana, Han and Hangul: no spaces, or endings joined to the word, so pairs of characters stand for words.
_UNSPACED = "\u0e01-\u0eff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `re`.
_RUN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_SYLLABLE = re.compile("[\u3400-\u9fff\uac00-\ud7a3]")
_ACCENT = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_PUNCTUATION_TO_SPACE = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_SYMBOLIC_NAMES = (
    (re.compile(rb"#(?<=\b[cfCF]#)"), b"sharp "),
    (re.compile(rb"\+\+(?<=\b[cC]\+\+)"), b"pp "),
    (re.compile(rb"\.(?:NET\b|(?<!\w\.)[nN]et\b)"), b" dotnet"),
)
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_mutex = threading.Lock()


def chunks(text: str) -> list[str]:
    """A fast first cut, at spaces and ASCII punctuation."""
    return without_symbols(text).translate(_PUNCTUATION_TO_SPACE).decode().split()


def without_symbols(text: str) -> bytes:
    """With names such as C++ written in letters."""
    data = text.encode(errors="replace")
    for pattern, spelling in _SYMBOLIC_NAMES:
        data = pattern.sub(spelling, data)
    return data


def fold(text: str) -> str:
    """Without case, accents or width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def chunk_words(chunk: str) -> list[str]:
    if chunk.isascii():
        return [chunk[:_LONGEST_WORD].lower()]
    found: list[str] = []
    for unspaced, spaced in _RUN.findall(fold(chunk)):
        if len(unspaced) > 1:
            found += map("".join, pairwise(unspaced))
        else:
            found.append(unspaced or spaced[:_LONGEST_WORD])
    return found


def split(text: str) -> list[str]:
    return [word for chunk in chunks(text) for word in chunk_words(chunk)]


def lone_characters(text: str) -> list[str]:
    """Han characters and Hangul syllables, since one alone can be a word."""
    return [] if text.isascii() else _SYLLABLE.findall(fold(text))


def has_spelling(word: str) -> bool:
    """Whether the word can be mistyped or cut short."""
    return word not in STOP_WORDS and not word.isdigit() and (word.isascii() or not _UNSPACED_START.match(word))


def token(word: str) -> str:
    return STOP + word if word in STOP_WORDS else stem(word)


def stem(word: str) -> str:
    with _stemmer_mutex:
        return str(_stemmer.stemWord(word))
