"""How long a description may be."""

LONGEST = 1024


def shorten(text: str, length: int = LONGEST) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"
