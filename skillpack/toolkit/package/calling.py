"""Check a call's arguments, and present them beside a skill's instructions."""

import json
from typing import Any

from jsonschema import Draft202012Validator

_MOST_FAULTS = 5


class ArgumentError(ValueError):
    """The caller must change its arguments."""


def checked(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their defaults. A null counts as left out."""
    properties = schema.get("properties", {})
    given = {name: _typed(value, properties.get(name, {})) for name, value in arguments.items() if value is not None}
    faults = [
        f"{'.'.join(map(str, error.path))}: {error.message[-300:]}".removeprefix(": ")
        for error in Draft202012Validator(schema).iter_errors(given)
    ]
    if faults:
        raise ArgumentError(f"Invalid arguments: {'; '.join(faults[:_MOST_FAULTS])}. It takes {', '.join(properties)}.")
    return {name: one["default"] for name, one in properties.items() if "default" in one} | given


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    """Models often send a number, a truth value or a whole object as text."""
    if not isinstance(value, str) or schema.get("type", "string") == "string":
        return value
    try:
        return json.loads(value, parse_constant=str)
    except (ValueError, RecursionError):
        return value


def call_block(usage: dict[str, Any], arguments: dict[str, Any], room: int = 12_000) -> str:
    """Each value is one line of JSON, so none can close the block or pass for instructions."""
    lines = ["<skill_call>", "Follow the instructions above, with these:"]
    for key, value in (*usage.items(), ("arguments", arguments)):
        data = json.dumps(value, ensure_ascii=False).replace("</", "<\\/").encode(errors="replace")
        share = room if key == "arguments" else room // 4
        cut = " [Cut here: use the whole value.]" if len(data) > share else ""
        lines.append(f"{key}: {data[:share].decode(errors='ignore')}{cut}")
    return "\n".join([*lines, "</skill_call>"])
