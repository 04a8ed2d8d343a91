"""Whether a path from one skill leads into another, which then serves the file. `own` is the first one's position."""

import posixpath
from contextlib import suppress

from skillpack.formats.reading import is_skipped
from skillpack.formats.records import DOCUMENT
from skillpack.formats.scope import Scope
from sources.errors import FileError
from sources.tree import LINK, join, within


def is_neighbours(source: Scope, own: str, position: str, real: str) -> bool:
    """Whether another skill serves the file at this very position."""
    if source.position(real) != position:
        return False
    folder = position
    while (folder := posixpath.dirname(folder)) and not within(own, folder):
        entry = source.tree.entry(place := join(source.tree.base, folder))
        if entry and (filename := source.skill_at(place, entry)):
            if filename != DOCUMENT and (
                position == join(folder, filename) or posixpath.basename(folder) == "commands"
            ):
                return False
            return source.is_listed(folder) and not is_skipped(folder)
    return False


def is_in_linked_skill(source: Scope, own: str, position: str) -> bool:
    """Whether there is something at this position in a skill whose whole folder is a link."""
    tree, folder = source.tree, position
    while folder and not within(own, folder):
        link, rest = join(tree.base, folder), position[len(folder) :].lstrip("/")
        if (entry := tree.entry(link)) and entry.kind == LINK:
            with suppress(FileError):
                real, entry = tree.resolve(link)
                return bool(source.skill_at(real, entry) and tree.entry(join(real, rest)))
            outside = source.outside_skill(link)
            return bool(outside and outside[0].tree.entry(rest))
        folder = posixpath.dirname(folder)
    return False
