"""A skill's parameters, from a table or from its frontmatter."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillpack.toolkit import kinds, outline
from skillpack.toolkit.outline import Line, unwrapped

TITLE = r"(?:(?:input|required|optional) )?(?:parameters?|params)(?: required| optional)?"
NAME = re.compile(r"[^\W\d][\w.-]{0,63}")
Note = Callable[[str, str, str, int], None]
"""Takes a code, a message, a fix and a line."""
_COLUMNS = {
    "name": "name|param(eter)?s?( name)?|arg(ument)?s?( name)?|field( name)?|option|flag|key|input|property|variable",
    "type": "(data |value )?type|datatype|kind",
    "required": "(is )?required( optional| y n)?|req|mandatory",
    "optional": "(is )?optional",
    "default": "defaults?( values?| to)?",
    "description": "desc(ription)?|details?|notes?|purpose|meaning|comments?",
    "enum": "enum|choices|(allowed|valid|possible) values",
}
_NOTHING = ("", "-", "--", "---", "\u2013", "\u2014", "n/a", "none", "null", "nil", "(none)", "required", "(required)")
_TICKS = ("\u2713", "\u2714", "\u2705", "\u2611", "x", "[x]", "*", "required", "mandatory", "always")
_CROSSES = ("\u2717", "\u2718", "\u274c", "\u2716", "\u00d7", "\u2610", "[ ]", "optional", *_NOTHING[:10])
_MOST_UNITED = 20
_MARK = re.compile(r"(?i)[*_]{0,2}[(\[](required|optional)[)\]][*_]{0,2}|, ?(required|optional)(?=[*_`]*([.,;)]|$))")


@dataclass
class Parameter:
    """`None` and an empty description stand for what the author did not say."""

    name: str
    line: int
    typed: str = ""
    """Its type, in the author's words."""
    required: bool | None = None
    default: Any = None
    description: str = ""
    choices: list[Any] = field(default_factory=list)
    terse: bool = False
    """From frontmatter, where a name and a type are all that is expected."""

    def schema(self) -> kinds.Schema:
        """Always valid: an unknown type is text, and a default that does not fit is left out."""
        schema = kinds.schema_of(self.typed)
        schema = {"type": "string"} if schema is None else schema
        chosen = schema if any(isinstance(one, list) for one in self.choices) else schema.get("items", schema)
        choices = [_fitted(choice, chosen) for choice in self.choices if choice is not None]
        if choices and None not in choices:  # A part of the list would refuse values that its author allows.
            chosen["enum"] = choices
        if (default := _fitted(self.default, schema)) is not None:
            schema["default"] = default
        return schema | ({"description": self.description} if self.description else {})


def _fitted(typed: object, schema: kinds.Schema) -> Any:
    try:
        return None if typed is None else kinds.value_of(typed, schema)
    except ValueError:
        return None


def declared(fields: dict[str, Any], section: Sequence[Line], note: Note) -> list[Parameter]:
    """What a table's row says takes the place of what the frontmatter's entry of the same name says."""
    merged: dict[str, Parameter] = {}
    for found in (_from_frontmatter(fields.get("parameters"), note), _from_tables(section, note)):
        seen = set()
        for one in found:
            if not NAME.fullmatch(one.name):
                fix = "Use one name, of letters, digits, '_' and '-'."
                note("parameter-name", f"{one.name[:80]!r} is not a parameter's name, and is left out", fix, one.line)
            elif one.name in seen:
                note("parameter-repeated", f"{one.name} stands twice; the first is used", "Keep one.", one.line)
            else:
                seen.add(one.name)
                if earlier := merged.get(one.name):
                    for key in ("typed", "required", "default", "description", "choices"):
                        if getattr(one, key) in (None, "", []):
                            setattr(one, key, getattr(earlier, key))
                merged[one.name] = one
    return list(merged.values())


def _from_frontmatter(value: Any, note: Note) -> Iterator[Parameter]:
    required: list[Any] = []
    if isinstance(value, dict) and value.get("type") == "object" and isinstance(value.get("properties"), dict):
        value, required = value["properties"], value["required"] if isinstance(value.get("required"), list) else []
    if value and not isinstance(value, dict | list):
        note("parameters-unreadable", "parameters: is not a map", "Write a `name: type` line for each.", 1)
        return
    for name, entry in value.items() if isinstance(value, dict) else map(_named, value or ()):
        details: dict[str, Any]
        details = entry if isinstance(entry, dict) else {"type": f"[{entry[0]}]" if _is_single(entry) else entry}
        cells = {key: _text(details.get(key)) for key in ("type", "required", "description")}
        if cells["type"] == "array" and (item := details.get("items")):
            cells["type"] = f"array of {_text(item.get('type') if isinstance(item, dict) else item)}"
        one = from_cells(cells | {"name": name}, 1)
        one.terse, one.default = True, details.get("default")
        one.required = name in required or (one.required if cells["required"] else bool(one.required))
        one.choices = details["enum"] if isinstance(details.get("enum"), list) else []
        yield one


def _is_single(entry: object) -> bool:
    return isinstance(entry, list) and len(entry) == 1


def _named(entry: Any) -> tuple[str, Any]:
    """An item of a list: `- city`, `- city: string` or `- name: city`."""
    if not isinstance(entry, dict):
        return _text(entry), None
    name = _text(entry.get("name"))
    if len(entry) == 1 and ("name" not in entry or re.match(r"(?i)str(ing)?\b(?!-)", name)):  # `url` is a name here.
        return next(iter(entry.items()))
    return name, entry


def _text(value: object) -> str:
    return "" if value is None else " | ".join(map(str, value)) if isinstance(value, list) else str(value).strip()


def _from_tables(section: Sequence[Line], note: Note) -> Iterator[Parameter]:
    for table in outline.tables(section):
        columns: list[str] = []
        found: list[Parameter] = []
        for row in table.rows:
            if not columns:
                columns, heading = _header(row.cells), row.cells
            elif row.cells == heading:
                continue
            elif any(row.cells[1:]):
                found.append(from_cells(_by_column(row.cells, columns), row.number))
            elif any(row.cells) and not row.cells[0].startswith("**"):  # A bold one titles a group.
                found.append(from_cells({"name": row.cells[0]}, row.number))
        if not found and not columns and len(table.rows) > 1:
            fix = "Head its columns Name, Type, Required, Default and Description."
            note("parameters-unreadable", "this table has no Name column, and is left out", fix, table.rows[0].number)
        _settle_unmarked(found, table.caption, has_column="required" in columns or "optional" in columns)
        yield from found


def _header(cells: list[str]) -> list[str]:
    """The columns, where a row names them. A parameter may be called `name` and be `required`, but it has a type."""
    labels = [outline.words(cell) for cell in cells]
    columns = [next((key for key in _COLUMNS if re.fullmatch(_COLUMNS[key], label)), "") for label in labels]
    has_type = any(kinds.schema_of(cell) for cell, column in zip(cells, columns, strict=True) if not column)
    if "name" not in columns or has_type or len(set(columns) - {""}) < max(2, len(list(filter(None, cells))) // 2):
        return []
    return [column if column not in columns[:index] else "" for index, column in enumerate(columns)]


def _by_column(cells: list[str], columns: list[str]) -> dict[str, str]:
    """Surplus cells come from pipes that were not escaped: in a union of types, or else in the last column."""
    cells = list(cells)
    for _ in range(min(len(cells) - len(columns), _MOST_UNITED) if "type" in columns[:-1] else 0):
        at = columns.index("type")
        if not (kinds.schema_of(cells[at + 1]) or cells[at + 1] in ("null", "None") or _is_quoted(cells[at : at + 2])):
            break
        cells[at : at + 2] = [" | ".join(cells[at : at + 2])]
    cells[len(columns) - 1 :] = [" | ".join(cells[len(columns) - 1 :]).rstrip("| ")]
    return dict(zip(columns, cells, strict=False))


def _is_quoted(cells: list[str]) -> bool:
    return all(cell.startswith(('"', "'", "`")) for cell in cells)


def _settle_unmarked(found: list[Parameter], caption: str, *, has_column: bool) -> None:
    """Without a Required column, the caption decides, or a default, or the marks on the other rows."""
    captioned = {"required", "optional"}.intersection(outline.words(caption).split()[:3])
    marks = {one.required for one in found} - {None}
    for one in found:
        if one.required is None and not has_column:
            if len(captioned) == 1:
                one.required = "required" in captioned
            elif one.default is not None:
                one.required = False
            elif len(marks) == 1:
                one.required = True not in marks


def from_cells(cells: dict[str, str], line: int) -> Parameter:
    name, typed, description = (cells.get(key, "") for key in ("name", "type", "description"))
    required = None
    opening = re.match(r"(?i)[*_]{0,2}(required|optional)[*_]{0,2}[.:,]", description)
    if mark := _MARK.search(name) or _MARK.search(typed) or _MARK.search(description) or opening:
        required = "required" in mark[0].lower()
    name, typed = (_MARK.sub("", text).strip() for text in (name, typed))
    name = unwrapped(name.replace("\\", ""), ("**", "`", '""')).replace("`", "")
    if name.endswith("*") and not name.startswith("*"):
        required = True
    elif name.endswith("?") or typed.rstrip("`").endswith("?") or typed.lower().startswith("optional["):
        required = False
    for key in ("optional", "required"):
        if key in cells and ((answer := _answer(cells[key], key)) is None or cells[key] or required is None):
            required = answer
    default = unwrapped(cells.get("default", ""), ("**", "`"))
    return Parameter(
        name.strip("*?:<>[]{} ").removeprefix("--"),
        line,
        typed.replace("?", ""),
        required,
        None if (default.strip("*_") or default).lower() in _NOTHING else unwrapped(default),
        "" if description.lower() in _NOTHING[:7] else description,
        kinds.choices_in(cells.get("enum", "")),
    )


def _answer(cell: str, column: str) -> bool | None:
    """Whether a cell of the Required or the Optional column makes its parameter required."""
    text = cell.lower().replace("\ufe0f", "")
    text = (text.strip("*_`. ") or text).strip()
    word = outline.words(text)
    if word in ("required", "optional"):
        return word == "required"
    answer = True if text in _TICKS else False if text in _CROSSES else kinds.truth(word or text)
    return answer if answer is None or column == "required" else not answer
