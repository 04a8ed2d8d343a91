"""Fill in commands and skills. Each is one pass over the author's text, so a value is never expanded again."""

import posixpath
import re
from collections.abc import Mapping

from skillpack.errors import UsageError
from skillpack.formats.records import Command

ARGUMENTS = "arguments"
TAG_NAME = r"\w[\w.-]*"
_TAG = re.compile(rf"\{{\{{[ \t]*(?:#if[ \t]+(?P<condition>[\w.-]+)|(?P<end>/if)|(?P<value>{TAG_NAME}))[ \t]*\}}\}}")
_FOLDER_VARIABLE = r"\$?\{baseDir\}|\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b"
PLUGIN_VARIABLE = r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b"


def render(command: Command, values: Mapping[str, str]) -> str:
    for argument in command.arguments:
        if argument.required and not values.get(argument.name, "").strip():
            raise UsageError(f"The command {command.name} is missing its required argument {argument.name!r}.")
    if command.plain:
        return fill_arguments(command.template, values.get(ARGUMENTS, ""))
    template, stray = command.template, unbalanced(command.template)
    pieces, position, hidden_depth = [], 0, 0
    for tag in _TAG.finditer(template):
        if tag.start() in stray:
            continue
        if not hidden_depth:
            pieces.append(template[position : tag.start()])
        position = tag.end()
        if tag["end"]:
            hidden_depth = max(0, hidden_depth - 1)
        elif tag["condition"]:
            hidden_depth += bool(hidden_depth) or not values.get(tag["condition"], "").strip()
        elif not hidden_depth:
            pieces.append(values.get(tag["value"], ""))
    return "".join(pieces) + template[position:]


def unbalanced(template: str) -> set[int]:
    """Where the `{{#if}}` and `{{/if}}` tags without a partner start."""
    opened: list[int] = []
    stray = set()
    for tag in _TAG.finditer(template):
        if tag["condition"]:
            opened.append(tag.start())
        elif tag["end"] and opened:
            opened.pop()
        elif tag["end"]:
            stray.add(tag.start())
    return stray.union(opened)


def fill_arguments(text: str, value: str) -> str:
    """Where the text has no place for what the user typed, it follows the text rather than being lost."""
    if "$ARGUMENTS" in text or not value.strip():
        return text.replace("$ARGUMENTS", value)
    return f"{text.rstrip()}\n\nARGUMENTS: {value}\n"


def fill_folders(body: str, folder: str, folder_name: str, plugin_root: str) -> str:
    """Put the skill's real folder in place of the variables that stand for it and for its plugin."""
    if "{baseDir}" not in body and "CLAUDE_" not in body:
        return body
    # A plugin's way to its own skill leads there even where the source holds only a part of the plugin.
    own = rf"(?:{PLUGIN_VARIABLE})/skills/{re.escape(folder_name)}(?![\w.-])|{_FOLDER_VARIABLE}"
    root = folder if plugin_root == "." else posixpath.normpath(posixpath.join(folder, plugin_root))
    return re.sub(rf"(?P<own>{own})|{PLUGIN_VARIABLE}", lambda match: folder if match["own"] else root, body)
