"""The settings that decide what a tree yields."""

from typing import NamedTuple


class Reading(NamedTuple):
    only: str = ""
    """`skills` or `commands` to yield just that kind, whatever the folder is called."""
    strict: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    link_roots: tuple[str, ...] = ()
    root_name: str = ""
    """Names a skill at the tree's root that has no valid name of its own."""
