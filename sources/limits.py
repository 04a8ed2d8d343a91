"""Bounds on what a source may cost."""

from typing import NamedTuple

from sources.errors import SourceError

MIB = 1 << 20
_EXPANSION_FLOOR = 256 * MIB


class Limits(NamedTuple):
    download_size: int = 1024 * MIB
    unpacked_size: int = 2048 * MIB
    file_size: int = 50 * MIB
    file_count: int = 1_000_000
    depth: int = 64
    frontmatter_size: int = 65_536
    frontmatter_depth: int = 32
    memory: int = 2048 * MIB
    expansion: int = 200


class Meter:
    """Counts towards one limit, and fails the sync once past it."""

    def __init__(self, limits: Limits, name: str) -> None:
        self._limits, self._name = limits, name
        self._limit: int = getattr(limits, name)
        self.total = 0

    def add(self, amount: int) -> None:
        self.total += amount
        if self.total > self._limit:
            raise exceeded(self._limits, self._name)


def check_expansion(limits: Limits, packed: int, kept: int) -> None:
    """Stops a bomb made of files that are each allowed, long before it has written `unpacked_size` to the cache."""
    if kept > _EXPANSION_FLOOR and kept > packed * limits.expansion:
        raise exceeded(limits, "expansion")


def exceeded(limits: Limits, name: str) -> SourceError:
    repeats = ", counting a file once for each link that leads to it" if name in ("file_count", "unpacked_size") else ""
    return SourceError(
        f"the source is past the {name} limit of {getattr(limits, name):,}{repeats}: make it smaller, "
        f"serve a part of a repo or folder with #:PATH, or raise limits.{name} in the config file"
    )
