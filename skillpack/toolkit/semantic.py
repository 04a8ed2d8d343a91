"""Fill a document's gaps: from a model's answer where there is one, and then by fixed rules."""

import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from skillpack.toolkit import documents, kinds, outline, parameters
from skillpack.toolkit.documents import Declaration
from skillpack.toolkit.model import Answer, Model, ModelError
from skillpack.toolkit.parameters import Parameter

_AT_ONCE = 4
_BY_RULE = "by rule"
_NO_NAME = ("no-frontmatter", "missing-name")
_NO_DESCRIPTION = ("no-frontmatter", "missing-description")
_FILLABLE = ("parameters-missing", "parameter-type", "parameter-required", "parameter-description")
_LISTED = re.compile(r"([`*]*[\w.-]+[`*]*)\s*(?:\(([^()]*)\))?\s*(?:[:\u2013\u2014]|- |$)\**\s*(.*)")
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{ *([A-Za-z_]\w{0,63}) *\}\}")
_TYPES_BY_NAME = {
    "boolean": r"^(is|has|use|enable|include|allow|skip)_|^(verbose|force|debug|dry_run|recursive)$",
    "integer": r"^(num|max|min)_|(^|_)(count|limit|size|port|page|days|retries|offset)$",
}


def fill_all(declarations: Sequence[Declaration], model: Model | None) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(partial(_fill, model=model), (one for one in declarations if one.fields)))


def _fill(declaration: Declaration, model: Model | None) -> None:
    codes = {one.code for one in declaration.diagnostics}
    undescribed = not codes.isdisjoint(_NO_DESCRIPTION)
    has_gaps = any(gap[0] in _FILLABLE for gap in documents.gaps(declaration))
    undeclared = not declaration.parameters and (has_gaps or not declaration.parameters_section())
    answer, by_model = Answer([]), f"by the model {model.name}" if model else ""
    if model and (undescribed or undeclared or has_gaps):
        try:
            answer = model.ask(f"{json.dumps(declaration.fields, ensure_ascii=False)}\n\n{declaration.body}")
        except ModelError as error:
            fix = "Check OPENROUTER_API_KEY, OPENROUTER_MODEL and OPENROUTER_BASE_URL."
            declaration.note("SEMANTIC_MODEL_FAILED", f"the model was not used: {error}", fix, 1)

    def filled(what: str, message: str, origin: str, line: int = 1) -> None:
        declaration.note(f"SEMANTIC_{what}", f"{message} {origin}", "Write it into the document.", line, "info")

    declaration.diagnostics = [one for one in declaration.diagnostics if one.code not in _NO_NAME + _NO_DESCRIPTION]
    if not codes.isdisjoint(_NO_NAME):
        filled("NAME", "the name was taken from the path", _BY_RULE)
    if undescribed:
        declaration.fields["description"] = answer.description.strip() or declaration.fields["description"]
        filled("DESCRIPTION", "the description was written", by_model if answer.description.strip() else _BY_RULE)
    guesses = {
        one.name: Parameter(one.name, 1, one.type, one.required, None, one.description) for one in answer.parameters
    }
    if undeclared:
        found = guesses or {one.name: one for one in reversed(list(_implied(declaration)))}
        declaration.parameters = sorted(found.values(), key=lambda one: one.line)
        for one in declaration.parameters:
            filled("PARAMETER", f"the parameter {one.name} was found", by_model if guesses else _BY_RULE, one.line)
    shown = _example_arguments(declaration)
    for one in declaration.parameters:
        for origin, guess in ((by_model, guesses.get(one.name)), (_BY_RULE, _by_rule(one, shown))):
            for what, message in _complete(one, guess) if guess else ():
                filled(what, message, origin, one.line)


def _complete(one: Parameter, guess: Parameter) -> Iterator[tuple[str, str]]:
    """What the author wrote is never replaced."""
    if kinds.schema_of(one.typed) is None:
        one.typed = guess.typed
        yield "TYPE", f"{one.name} was given the type {one.typed}"
    if one.required is None:
        one.required = guess.required
        yield "REQUIRED", f"{one.name} was made {'required' if one.required else 'optional'}"
    if not one.description and guess.description:
        one.description = guess.description
        yield "PARAMETER_DESCRIPTION", f"{one.name} was described"


def _example_arguments(declaration: Declaration) -> list[dict[str, Any]]:
    inputs = (kinds.as_json(example["input"] or "") for example in documents.examples(declaration))
    return [value for value in inputs if isinstance(value, dict)]


def _implied(declaration: Declaration) -> Iterator[Parameter]:
    """From a list under Parameters, `{{placeholders}}` in the prose, and the keys of the examples' inputs."""
    for item in outline.items(declaration.parameters_section()):
        if match := _LISTED.match(item.text):
            typed = f"({match[2]})" if (match[2] or "").lower() in ("required", "optional") else match[2] or ""
            one = parameters.from_cells(
                {"name": match[1].strip("*"), "type": typed, "description": match[3]}, item.number
            )
            if parameters.NAME.fullmatch(one.name):
                yield one
    for line in outline.lines_of(declaration.body, declaration.first_line):
        yield from (Parameter(name, line.number) for name in _PLACEHOLDER.findall("" if line.code else line.text))
    for arguments in _example_arguments(declaration):
        yield from (Parameter(name, declaration.first_line) for name in arguments if parameters.NAME.fullmatch(name))


def _by_rule(one: Parameter, shown: list[dict[str, Any]]) -> Parameter:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", one.name).lower()
    default = kinds.as_json(one.default) if isinstance(one.default, str) else one.default
    values = [value for value in (default, *(arguments.get(one.name) for arguments in shown)) if value is not None]
    named = next((kind for kind, pattern in _TYPES_BY_NAME.items() if re.search(pattern, words)), "string")
    required = one.default is None and all(one.name in arguments for arguments in shown)
    description = words.replace("_", " ").strip().capitalize() + "."
    return Parameter(one.name, one.line, kinds.type_of(values[0]) if values else named, required, None, description)
