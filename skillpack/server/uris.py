"""`skill://NAME/PATH`, and `skill://_QUALIFIER/NAME/PATH` for a skill with a qualified name."""

import re
from urllib.parse import quote, unquote

TEMPLATE = "skill://{name}/{+path}"
_PLAIN = "/!$&'()*+,;=:@"  # A host turns a skill's links into addresses too, and must find those among the listed ones.


def uri(name: str, path: str = "") -> str:
    root = f"skill://_{name}" if "/" in name else f"skill://{name}"
    return f"{root}/{quote(path, _PLAIN)}" if path else root


def split(address: str) -> tuple[str, str] | None:
    """A skill's name, and a path in it."""
    match = re.fullmatch(r"skill://(?:_([^/]+/[^/]+)|([^/]+))(?:/(.+))?", address)
    return (unquote(match[1] or match[2]), unquote(match[3] or "")) if match else None
