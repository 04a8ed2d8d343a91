"""One tool's handler. Once you edit this file, `skillpack build` leaves it alone."""

from typing import Any


async def handle(arguments: dict[str, Any], instructions: str) -> Any:
    """`arguments` match the tool's schema in tools.json, and have their defaults.

    Return text, a value that JSON can hold, or a CallToolResult. An exception becomes a tool error.
    """
    return instructions
