"""All that is wrong with a view, and what its skills cost in context."""

from collections.abc import Iterator
from typing import NamedTuple

from skillpack.formats.records import DOCUMENT, Diagnostic
from skillpack.snapshots.view import Held, View
from sources.tree import join

_BYTES_PER_TOKEN = 4


class Cost(NamedTuple):
    """In tokens, estimated from size."""

    listed: int
    activated: int


def diagnostics(view: View) -> Iterator[tuple[str, Diagnostic]]:
    """Each with its source's name."""
    for part in view.parts:
        yield from ((part.source, found) for found in part.catalog.diagnostics())
    for named, document in ((view.skills, DOCUMENT), (view.commands, "")):
        for held in named.values():
            if held.name != (wanted := held.item.served_name):
                message = f"the source {named[wanted].part.source} has {wanted!r} too, so this is served as {held.name}"
                fix = "Rename one of them, or exclude it."
                yield (
                    held.part.source,
                    Diagnostic("name-shadowed", "warning", join(held.item.path, document), message, fix),
                )


def cost(held: Held) -> Cost:
    skill = held.skill()
    sizes = len(f"{held.name}: {skill.description}".encode()), skill.files[0].size - skill.body_start
    return Cost(*(-(-size // _BYTES_PER_TOKEN) for size in sizes))
