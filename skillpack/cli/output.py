"""Tables and colour in a terminal, plain lines in a pipe. A source's text never reaches either as anything but text."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("ok", "added"), "green"),
    **dict.fromkeys(("stale", "warning", "changed", "syncing"), "yellow"),
    **dict.fromkeys(("failed", "error", "removed"), "red"),
}
_MOST_DRAWN_ROWS = 500


def printable(text: str, keep: str = "") -> str:
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    sys.stdout.buffer.write(printable(text, "\n\t\r" if not sys.stdout.isatty() else "\n\t").encode() + b"\n")
    sys.stdout.flush()


def complain(text: str) -> None:
    print(f"skillpack: {printable(text)}", file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def say_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(" ".join(str("-" if cell is None else cell).split())) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(rows) > _MOST_DRAWN_ROWS:
        return say("\n".join("\t".join(row) for row in [[header.upper() for header in headers], *cells]))
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(header.upper(), overflow="fold") for header in headers), box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in cells:
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    return Console().print(table)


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
    with Console(stderr=True).status("syncing") as spinner:

        def update(name: str, step: str) -> None:
            steps[name] = step
            spinner.update(Text("; ".join(f"{name}: {step}" for name, step in list(steps.items()))))

        yield update


def short(revision: str | None) -> str | None:
    return revision and revision.removeprefix("sha256:")[:12]
