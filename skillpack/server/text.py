"""Text within a size, and files as text or as bytes."""

import posixpath

TEXT_LIMIT = 32_000
"""No tool's text is longer, in UTF-8 bytes."""
# Python's own table varies with its version and with the machine, and replicas must agree.
_TYPES = {
    **{f".{name}": f"text/{name}" for name in ("css", "csv", "html", "xml")},
    **{f".{name}": f"image/{name}" for name in ("gif", "jpeg", "png", "webp")},
    **{f".{name}": f"application/{name}" for name in ("json", "pdf", "toml", "yaml", "zip")},
    **{f".{name}": f"font/{name}" for name in ("otf", "ttf", "woff", "woff2")},
    ".jpg": "image/jpeg",
    ".js": "text/javascript",
    ".md": "text/markdown",
    ".py": "text/x-python",
    ".sh": "application/x-sh",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".yml": "application/yaml",
}


def clip(text: str, size: int) -> str:
    return text if len(text) * 4 <= size else text.encode()[:size].decode(errors="ignore")


def window(data: bytes, start: int, size: int) -> tuple[str, int]:
    """UTF-8 text from an offset, and where the next piece starts. It ends at a line's end if one is near."""
    while 0 < start < len(data) and data[start] & 0xC0 == 0x80:
        start -= 1
    end = min(start + size, len(data))
    if end < len(data):
        end = data.rfind(b"\n", end - size // 8, end) + 1 or end
        while data[end] & 0xC0 == 0x80:
            end -= 1
    return data[start:end].decode(), end


def as_text(path: str, data: bytes) -> str | None:
    """None for a binary file."""
    if b"\0" in data or path.lower().endswith(".pdf"):
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def type_by_name(path: str) -> str | None:
    return _TYPES.get(posixpath.splitext(path)[1].lower())


def mime_type(path: str, *, is_text: bool = False) -> str:
    return type_by_name(path) or ("text/plain" if is_text else "application/octet-stream")
