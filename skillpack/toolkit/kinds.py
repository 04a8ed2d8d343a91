"""Types and values, from the words that people use for them to JSON Schema."""

import json
import re
from typing import Any

from skillpack.toolkit.outline import unwrapped

Schema = dict[str, Any]
_SPELLINGS = {
    "string": "string str text char path file filepath filename dir directory folder url uri email date datetime "
    "time uuid markdown regex glob enum choice",
    "integer": "integer int long int32 int64 uint",
    "number": "number num numeric float double decimal real float32 float64",
    "boolean": "boolean bool flag true/false yes/no",
    "array": "array list tuple set sequence",
    "object": "object obj dict dictionary map mapping json record hash",
    "null": "null none nil undefined",
}
_TYPES = {word: kind for kind, words in _SPELLINGS.items() for word in words.split()}
_TRUE = ("yes", "y", "true", "t", "on", "1")
_FALSE = ("no", "n", "false", "f", "off", "0")
_ANY_VALUE = ("string", "number", "boolean", "object")
_LONGEST_TYPE = 400
_QUOTED = r"`[^`]*`|\"[^\"]*\"|'[^']*'"


def schema_of(typed: str) -> Schema | None:
    """None for words that name no type."""
    text = typed.replace("`", "").replace("\\", "").strip("*_ ")
    if not text or len(text) > _LONGEST_TYPE or text.count("[") + text.count("<") + text.count(" of ") > 8:
        return None
    if (word := text.lower()) in ("any", "mixed", "n/a"):
        return None if word == "n/a" else {}
    if kind := _TYPES.get(word) or _TYPES.get(word.removesuffix("s")):
        return None if kind == "null" else {"type": kind} | ({"items": _any_item()} if kind == "array" else {})
    if match := re.fullmatch(r"(?i)(?:enum|choice|one of|literal)\b[\s:]*[(\[{<]?(.+?)[)\]}>]?", text):
        options = values if len(values := _values(match[1])) > 1 else match[1].split("/")
        return _enum([] if len(options) == 1 and " " in options[0].strip() else options)  # As in `enum (see below)`.
    if match := re.fullmatch(r"(?i)(?:optional|union)\[(.+)\]", text):
        return schema_of(match[1].replace(",", "|") if word.startswith("union") else match[1])
    if re.fullmatch(r"(?:dict|map|record|object) ?[<\[][^|]+[>\]]", word):
        return {"type": "object"}
    if match := re.fullmatch(r"(?i)(?:array|list|set) ?(?:[<\[(]([^\]>]+[\]>]*)[>\])]|of (.+))|\[(.+)\]", text):
        return _array(match[match.lastindex or 0])
    if len(options := re.split(r" *(?:[|,/]| or ) *(?![^(]*\))", text)) > 1:
        return _union(options)
    if text.endswith("[]"):
        return _array(text[:-2].strip("() "))
    if match := re.fullmatch(r"(.+?) ?\(.*\)", text):  # A remark, as in `integer (1-10)`.
        return schema_of(match[1])
    return None


def _any_item() -> Schema:
    return {"anyOf": [{"type": kind} for kind in _ANY_VALUE]}  # Some clients refuse an array without `items`.


def _array(item: str) -> Schema:
    return {"type": "array", "items": schema_of(item) or _any_item()}


def _union(typed: list[str]) -> Schema | None:
    options = [option for option in typed if _TYPES.get(option.lower()) != "null"]
    schemas = [schema for option in options if (schema := schema_of(option)) is not None]
    names_a_type = any(option.lower() in (*_SPELLINGS, "str", "int", "bool", "float") for option in options)
    if len(schemas) < len(options) or ("json" in options and not names_a_type):  # `json | text` are two formats.
        are_values = not names_a_type and all(re.fullmatch(r"[\w.-]+|\W.*\W", option) for option in options)
        return _enum([option for option in typed if option in options or option == "none"]) if are_values else None
    distinct = [schema for index, schema in enumerate(schemas) if schema not in schemas[:index]]
    return {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), None)


def _enum(options: list[str]) -> Schema:
    choices = list(dict.fromkeys(option.strip() for option in options if option.strip()))
    if sorted(choice.lower() for choice in choices) == ["false", "true"]:
        return {"type": "boolean"}
    if choices and all(re.fullmatch(r"-?[0-9]{1,15}", choice) for choice in choices):
        return {"type": "integer", "enum": [int(choice) for choice in choices]}
    return {"type": "string"} | ({"enum": [unwrapped(choice) for choice in choices]} if choices else {})


def _values(text: str) -> list[str]:
    pieces = re.sub(rf"({_QUOTED})|[,|]| or | / ", lambda match: match[1] or "\n", text).split("\n")
    return [value for piece in pieces if (value := piece.strip())]


def choices_in(cell: str) -> list[str]:
    """The values that a cell lists. Prose, such as `any URL` or `en, de, etc.`, lists none."""
    values = _values(cell)
    pattern = rf"{_QUOTED}|(?!etc$)[\w./+:-]*[\w+]" if len(values) > 1 else _QUOTED
    return [unwrapped(value) for value in values] if all(re.fullmatch(pattern, value) for value in values) else []


def type_of(value: object) -> str:
    names = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
    return names.get(type(value), "string")


def truth(text: str) -> bool | None:
    return True if text.lower() in _TRUE else False if text.lower() in _FALSE else None


def as_json(text: str) -> Any:
    """The value that text spells in JSON, or else the text."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # Python reads more than a client can.
    except (ValueError, RecursionError):
        return text
    return value


def value_of(typed: object, schema: Schema) -> Any:
    """A default as a value of its type. Raises ValueError where it is none, or could be read in two ways."""
    for option in schema.get("anyOf", ()):
        try:
            return value_of(typed, option | ({"enum": schema["enum"]} if "enum" in schema else {}))
        except ValueError:
            continue
    kind, value = schema.get("type"), typed
    if isinstance(typed, str):
        value = _read(typed, schema)
    elif kind == "string" and not isinstance(typed, list | dict | float):  # YAML has made 3.1 of 3.10.
        value = json.dumps(typed)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if kind == "array" and isinstance(value, list):
        value = [value_of(item, schema["items"]) for item in value]
    fits = not schema or kind == type_of(value) or (kind, type_of(value)) == ("number", "integer")
    if not fits or value not in schema.get("enum", [value]):
        raise ValueError(typed)
    return value


def _read(text: str, schema: Schema) -> Any:
    kind = schema.get("type")
    if kind == "boolean":
        return text if (answer := truth(text)) is None else answer
    if kind in ("integer", "number"):
        return as_json(re.sub(r"^(-?)\.", r"\g<1>0.", text.replace("\u2212", "-").removeprefix("+")))
    if kind == "array" and not isinstance(as_json(text), list):
        return [unwrapped(piece.strip()) for piece in text.strip("[]").split(",") if piece.strip()]
    return text if kind == "string" else as_json(text)
