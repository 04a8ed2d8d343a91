"""The settings that decide what a tree yields."""

from typing import NamedTuple

SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "test", "tests", "fixtures", "backups"})
"""What lies under these is served only where `include` names it."""


class Reading(NamedTuple):
    only: str = ""
    """`skills` or `commands` to yield just that kind, whatever the folder is called."""
    strict: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    link_roots: tuple[str, ...] = ()
    root_name: str = ""
    """Names a skill at the tree's root that has no valid name of its own."""


def is_skipped(position: str) -> bool:
    return not SKIPPED_FOLDERS.isdisjoint(position.lower().split("/")[:-1])
