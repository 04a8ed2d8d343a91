"""A skill as a tool's name and schema."""

import re
from collections.abc import Iterable
from typing import Any

from skillpack.formats.slugs import is_valid
from skillpack.hashing import fingerprint
from skillpack.toolkit.documents import Declaration

_LONGEST_NAME = 64


def tool_name(skill: str) -> str:
    """One that every client accepts. It depends on no other skill, and is never that of a built-in tool."""
    parts = skill.split("/")
    name = "__".join(parts)
    if len(name) <= _LONGEST_NAME and all(map(is_valid, parts)):
        return name
    return f"{re.sub(r'[^a-z0-9_-]', '-', name.lower())[: _LONGEST_NAME - 10]}__{fingerprint(skill)[:8]}"


def object_schema(properties: dict[str, Any], required: Iterable[str] = ()) -> dict[str, Any]:
    """A tool that declares nothing takes anything."""
    schema = {"type": "object", "properties": properties} | ({"required": names} if (names := [*required]) else {})
    return schema | ({"additionalProperties": False} if properties else {})


def tool(declaration: Declaration) -> dict[str, Any]:
    properties = {one.name: one.schema() for one in declaration.parameters}
    return {
        "name": tool_name(declaration.name),
        "description": declaration.fields["description"],
        "inputSchema": object_schema(properties, (one.name for one in declaration.parameters if one.required)),
    }
