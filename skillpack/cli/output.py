"""Tables and colour in a terminal, plain lines in a pipe. A source's text never reaches either as anything but text."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("ok", "added"), "green"),
    **dict.fromkeys(("stale", "warning", "changed", "syncing"), "yellow"),
    **dict.fromkeys(("failed", "error", "removed"), "red"),
}
_MOST_DRAWN_ROWS = 500
_NARROWEST_PROSE = 30
_GAP = "  "


def printable(text: str, keep: str = "") -> str:
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    """A terminal gets its locale's encoding, and a pipe UTF-8."""
    if sys.stdout.isatty():
        print(printable(text.replace("\r\n", "\n"), "\n\t"))
    else:
        sys.stdout.buffer.write(printable(text, "\n\t\r").encode() + b"\n")
    sys.stdout.flush()


def say_note(text: str, mark: str = "") -> None:
    """One line of prose. In a terminal, `mark` is coloured where a colon follows it."""
    if not sys.stdout.isatty():
        return say(printable(text))
    from rich.console import Console
    from rich.text import Text

    note = Text(_wrapped(printable(text), sys.stdout))
    if mark in _COLOURS:
        note.highlight_regex(rf"\b{mark}(?=:)", _COLOURS[mark])
    return Console().print(note, soft_wrap=True)


def complain(text: str) -> None:
    print(_wrapped(f"skillpack: {printable(text)}", sys.stderr), file=sys.stderr, flush=True)


def _wrapped(line: str, stream: TextIO) -> str:
    """A terminal would break it in mid-word. Addresses and paths stay whole, to be copied."""
    if not stream.isatty():
        return line
    import textwrap

    width = os.get_terminal_size(stream.fileno()).columns or 80
    return textwrap.fill(line, width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def say_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(" ".join(str("-" if cell is None else cell).split())) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(rows) > _MOST_DRAWN_ROWS:
        return say("\n".join("\t".join(row) for row in [[header.upper() for header in headers], *cells]))
    return _draw_table([header.upper() for header in headers], cells)


def _draw_table(headers: list[str], rows: list[list[str]]) -> None:
    """Names and ids are never broken. The last column wraps, or where it has no room goes below its row."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    console = Console()
    *widths, last_width = (max(map(cell_len, column)) for column in zip(headers, *rows, strict=True))
    indent = sum(widths) + len(_GAP) * len(widths)
    longest_word = max((cell_len(word) for row in rows for word in row[-1].split()), default=0)
    is_beside = console.width - indent >= min(last_width, max(_NARROWEST_PROSE, longest_word))
    lines = []
    for row in (headers, *rows):
        style = "bold" if row is headers else ""
        cells = zip(row, widths, strict=False)
        line = Text(_GAP).join(Text(set_cell_size(cell, width), _COLOURS.get(cell, style)) for cell, width in cells)
        if is_beside:
            start, *rest = Text(row[-1], style).wrap(console, console.width - indent)
            lines += [line + _GAP + start, *(Text(" " * indent) + part for part in rest)]
        else:
            lines += [line, Text(_wrapped(f"    {row[-1]}", sys.stdout), "dim")] if row[-1] and not style else [line]
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def say_patch(patch: str) -> None:
    if not sys.stdout.isatty():
        return say(patch.removesuffix("\n"))
    from rich.console import Console
    from rich.text import Text

    lines = (
        Text(printable(line, "\t"), {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))
        for line in patch.splitlines()
    )
    return Console().print(Text("\n").join(lines))


@contextmanager
def progress() -> Iterator[Callable[[str, str], None]]:
    """A spinner with each source's current step, for a person who is watching."""
    if not sys.stderr.isatty():
        yield lambda name, step: None
        return
    from rich.console import Console
    from rich.text import Text

    steps: dict[str, str] = {}
    console = Console(stderr=True, soft_wrap=True)
    with console.status("syncing", spinner="line" if console.options.ascii_only else "dots") as spinner:

        def update(name: str, step: str) -> None:
            steps[name] = step
            spinner.update(Text(printable("; ".join(f"{name}: {step}" for name, step in list(steps.items())))))

        yield update


def when(moment: str | None) -> str | None:
    """A timestamp for a program, and its age for a person."""
    if not moment or not sys.stdout.isatty():
        return moment
    from datetime import UTC, datetime

    age = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
    return next((f"{age // seconds:.0f}{unit} ago" for unit, seconds in units if age >= 2 * seconds), "just now")


def short(revision: str | None) -> str | None:
    return revision and revision.removeprefix("sha256:")[:12]
