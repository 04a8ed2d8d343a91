"""YAML with scalars typed as version 1.2 types them, which is how MCP clients read it."""

import json
import math
import re
from typing import Any

import yaml

from sources.errors import FileError
from sources.limits import Limits

_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_LARGEST_EXACT_INTEGER = 2**53
_LONGEST_KEY = 128
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_INDENT_AND_KEY = re.compile(r"^[ \xa0-]*+(?:[\w-]++:\xa0*)?", re.MULTILINE)


def with_plain_spaces(text: str) -> str:
    """Text pasted from a web page has no-break spaces where YAML needs plain ones. Those in values stay."""
    return _INDENT_AND_KEY.sub(lambda match: match[0].replace("\xa0", " "), text) if "\xa0" in text else text


class Parser:
    """Reads one mapping. `portable` stays true while every client would read it the same way."""

    def __init__(self, text: str, limits: Limits, *, keep_digits: bool = False) -> None:
        """With `keep_digits`, a number that would be written back another way, as 1.10 would, stays text."""
        self._keep_digits = keep_digits
        self.portable = True
        self.as_typed: dict[str, str] = {}
        """The text of each top-level scalar, before it was given a type."""
        self._next = _LOADER(text).get_event
        self._limits = limits
        self._size = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}

    def mapping(self) -> dict[str, Any]:
        """Raises YAMLError for anything but one mapping, and FileError past a limit."""
        self._next()
        if not isinstance(self._next(), yaml.DocumentStartEvent):
            return {}
        value, _ = self._value(self._next(), 1)
        self._next()
        if not isinstance(self._next(), yaml.StreamEndEvent) or not isinstance(value, dict | None):
            raise yaml.YAMLError("it is not a list of `key: value` lines")
        return value or {}

    def _value(self, event: Any, depth: int) -> tuple[Any, int]:
        """A value and how many levels of collections it has."""
        before = self._size
        value: Any
        if isinstance(event, yaml.AliasEvent):
            self.portable = False
            if event.anchor not in self._anchors:
                raise yaml.YAMLError(f"*{event.anchor} starts with '*', so it needs quotes")
            value, size, height = self._anchors[event.anchor or ""]
            self._grow(size, depth + height - 1)
            return value, height
        if event.tag:
            self.portable = False
        if isinstance(event, yaml.ScalarEvent):
            self._grow(len(event.value) or 1, 0)
            value, height = event.value if event.style else self._typed(event.value), 0
            if self._keep_digits and type(value) in (int, float) and str(value) != event.value:
                value = event.value
        else:
            self._grow(1, depth)
            value, height = self._collection(isinstance(event, yaml.MappingStartEvent), depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before, height
        return value, height

    def _collection(self, keyed: bool, depth: int) -> tuple[Any, int]:
        items: dict[Any, Any] = {}
        tallest = 0
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            key: Any = len(items)
            if keyed:
                if not isinstance(event, yaml.ScalarEvent) or len(event.value) > _LONGEST_KEY:
                    raise yaml.YAMLError("a key is not a short text; a value that starts with '{' needs quotes")
                self._grow(len(event.value), 0)
                self.portable = self.portable and not event.tag and event.value not in items
                key, event = event.value, self._next()
                if depth == 1 and isinstance(event, yaml.ScalarEvent):
                    self.as_typed[key] = event.value
            items[key], height = self._value(event, depth + 1)
            tallest = max(tallest, height)
        return items if keyed else list(items.values()), tallest + 1

    def _typed(self, text: str) -> Any:
        if text in _WORDS:
            return _WORDS[text]
        if not (match := _NUMBER.fullmatch(text)):
            return text
        if match["float"] and math.isfinite(number := float(text)):
            return number
        if (match["decimal"] or match["based"]) and len(text) < 32:
            whole = int(text, 0 if match["based"] else 10)
            if abs(whole) <= _LARGEST_EXACT_INTEGER:
                return whole
        self.portable = False  # JSON cannot carry it as a number.
        return text

    def _grow(self, size: int, depth: int) -> None:
        self._size += size
        if self._size > self._limits.frontmatter_size:
            raise past_limit(self._limits, "frontmatter_size")
        if depth > self._limits.frontmatter_depth:
            raise past_limit(self._limits, "frontmatter_depth")


def past_limit(limits: Limits, name: str) -> FileError:
    return FileError(
        "frontmatter-too-large",
        f"the frontmatter, with any aliases expanded, is past the {name} limit of {getattr(limits, name):,}",
        "Move the bulk of it into the body or another file.",
    )


def dump(fields: dict[str, Any]) -> str:
    """Values are written as JSON, which every version of YAML reads alike."""

    def as_json(value: Any) -> str:
        return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))

    def as_key(key: str) -> str:
        return key if re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", key) and key not in _WORDS else as_json(key)

    return "".join(f"{as_key(key)}: {as_json(value)}\n" for key, value in fields.items())
