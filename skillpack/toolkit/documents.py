"""All that one document declares, and the gaps in it."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict, replace

from skillpack.formats.records import Diagnostic, Severity
from skillpack.toolkit import kinds, outline, parameters
from skillpack.toolkit.outline import Line
from skillpack.toolkit.parameters import Parameter

_LABEL = re.compile(
    r"(?i)(?! {4,}(?-i:[a-z]))\s*(?:[-*+>] +|\d+[.)] +)?"  # An indented `input:` is code.
    r"(?:(\*\*|__)(?:expected )?(input|output)(?: ?:\1|\1 ?:?)|(?:expected )?(input|output):)\s*(.*)"
)
_DENIAL = re.compile(r"(?i)(?:\b(?:not|never|avoid|skip|anti|non)|n['\u2019]t)\b")


@dataclass
class Declaration:
    name: str
    path: str
    fields: dict[str, Any] = field(default_factory=dict)
    """Empty where the file could not be read."""
    body: str = ""
    first_line: int = 1
    """Of the body."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    parameters: list[Parameter] = field(init=False)

    def __post_init__(self) -> None:
        self.parameters = parameters.declared(self.fields, self.parameters_section(), self.note)

    @property
    def is_tool(self) -> bool:
        """A tool is for a model to call, which `disable-model-invocation` forbids."""
        return bool(self.fields) and not kinds.truth(str(self.fields.get("disable-model-invocation")).strip())

    def note(self, code: str, message: str, fix: str, line: int, severity: Severity = "warning") -> None:
        self.diagnostics.append(Diagnostic(code, severity, self.path, message, fix, line))

    def section(self, title: str) -> list[Line]:
        return outline.section(outline.lines_of(self.body, self.first_line), title)

    def parameters_section(self) -> list[Line]:
        return self.section(parameters.TITLE) if "param" in self.body.lower() else []

    def setting(self, key: str) -> Any:
        """From the frontmatter, or from its `metadata`, where the specification wants further keys."""
        metadata = self.fields.get("metadata")
        places = self.fields, metadata if isinstance(metadata, dict) else {}
        spellings = key, key.replace("_", "-")
        return next((place[one] for place in places for one in spellings if place.get(one) is not None), None)

    def listed(self, key: str, separators: str = ",") -> list[str]:
        """A setting that people write as a list or as one line. Brackets, as in `Bash(git add:*)`, hold together."""
        value = self.setting(key) or []
        pieces = value if isinstance(value, list) else re.findall(rf"(?:\([^()]*\)|[^{separators}])+", str(value))
        return [text for piece in pieces if (text := str(piece).strip())]

    def usage(self) -> dict[str, Any]:
        """What an agent is told beside the instructions."""
        found = {
            "allowed_tools": self.listed("allowed_tools", r",\s"),
            "execution_logic": self.setting("execution_logic"),
        }
        return {key: value for key, value in found.items() if value}

    def triggers(self) -> list[str]:
        lines = self.section("triggers?( phrases| words)?")
        items = {item.number: item.text for item in outline.items(lines)}
        found, caption, previous = [], "", ""
        for line in lines:
            if line.number not in items:
                caption = line.text if line.level or (line.text and not previous) else caption
            elif not _DENIAL.search(caption.rpartition(". ")[2]):
                found.append(outline.unwrapped(items[line.number]))
            previous = "" if line.level else line.text
        return list(dict.fromkeys([*found, *self.listed("triggers")]))


def examples(declaration: Declaration) -> list[dict[str, Any]]:
    """Each input with its output, as typed. A half that is missing is None."""
    found: list[dict[str, Any]] = []
    title, taking = "", None
    for line in declaration.section("(usage )?examples?( usage)?"):
        label = None if line.code else _LABEL.match(line.text)
        if label or (line.level and outline.words(line.text) in ("input", "output")):
            half = (label[2] or label[3]).lower() if label else outline.words(line.text)
            if half == "input" or not found or found[-1]["output"] is not None:
                found.append({"title": title, "input": None, "output": None, "line": line.number})
            taking = found[-1][half] = [label[4] if label else ""]
        elif line.level or (not line.code and re.match(r"\*\*Example\b|Example \d|---+$", line.text)):
            title, taking = "" if outline.words(line.text) == "examples" else line.text.strip("*-: "), None
        elif taking is not None:
            taking.append(line.text)
    return [one | {half: _content(one[half]) for half in ("input", "output")} for one in found]


def _content(lines: Sequence[str] | None) -> str | None:
    if lines is None:
        return None
    text = textwrap.dedent("\n".join(lines)).strip()
    fenced = re.match(r"(`{3,}+|~{3,}+)[^\n]*\n(.*?)^ *\1$", text, re.DOTALL | re.MULTILINE)
    return textwrap.dedent(fenced[2]).strip("\n") if fenced else outline.unwrapped(text, ["`"])


def gaps(declaration: Declaration) -> Iterator[tuple[str, str, str, int]]:
    """Each with a code, a message, a fix and a line."""
    section = declaration.parameters_section()
    said = outline.words(" ".join(line.text for line in section[1:]))
    if said and not declaration.parameters and not re.search(r"^(none|n a)\b|\bno (param|arg|input)|^name type", said):
        fix = "Write a table with the columns Name, Type, Required, Default and Description."
        yield "parameters-missing", "no parameter could be read from this section", fix, section[0].number
    for one in declaration.parameters:
        if kinds.schema_of(one.typed) is None:
            fault = f"the unknown type {one.typed[:80]!r}" if one.typed else "no type"
            fix = "Write string, integer, number, boolean, array or object."
            yield "parameter-type", f"{one.name} has {fault}, so it is taken as a string", fix, one.line
        if one.required is None:
            message = f"it is unclear whether {one.name} is required, so it is taken as optional"
            yield "parameter-required", message, "Write yes or no in a Required column.", one.line
        if not one.description and not one.terse:
            yield "parameter-description", f"{one.name} has no description", "Say what it is for.", one.line
        if one.default is not None and "default" not in one.schema():
            message = f"the default of {one.name}, {str(one.default)[:80]!r}, is not of its type, and is left out"
            yield "parameter-default", message, 'Write it as JSON does: 1000, 0.5, true, "3.10" or ["a"].', one.line
    for example in examples(declaration):
        for half in ("input", "output"):
            if example[half] is None:
                yield "example-incomplete", f"this example has no {half}", f"Add **{half.title()}:**.", example["line"]


def judge(declaration: Declaration, *, strict: bool) -> None:
    for gap in list(gaps(declaration)):
        declaration.note(*gap)
    if strict:
        found = declaration.diagnostics
        found[:] = [replace(one, severity="error") if one.severity == "warning" else one for one in found]


def report(declaration: Declaration) -> dict[str, Any]:
    def parameter(one: Parameter) -> dict[str, Any]:
        return {"name": one.name, "type": "any", "required": bool(one.required), "description": ""} | one.schema()

    version = declaration.setting("version")
    settled = {"version": None if version is None else str(version), "tags": declaration.listed("tags")}
    return {
        "name": declaration.name,
        "path": declaration.path,
        "frontmatter": declaration.fields | settled,
        "parameters": [parameter(one) for one in declaration.parameters],
        "examples": [{key: one[key] for key in ("title", "input", "output")} for one in examples(declaration)],
        "triggers": declaration.triggers(),
        "diagnostics": [asdict(one) for one in sorted(declaration.diagnostics, key=lambda one: one.line)],
    }
