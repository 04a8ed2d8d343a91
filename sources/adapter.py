"""What every kind of source provides."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, NamedTuple

from sources.access import Access
from sources.errors import SourceError
from sources.limits import Limits
from sources.location import Location
from sources.objects import Objects, StoredTree
from sources.tree import Tree


class Revision(NamedTuple):
    id: str
    root: bytes
    path: str = ""
    subject: str = ""
    parts: tuple[tuple[str, bytes], ...] = ()
    """Other stored objects that belong to it, by label."""
    validators: tuple[tuple[str, str], ...] = ()
    """What lets the next check be a conditional one."""
    skipped: tuple[tuple[str, str], ...] = ()
    """What the adapter left out, and why."""


@dataclass
class Adapter(ABC):
    location: Location
    access: Access
    limits: Limits
    objects: Objects
    scratch: str
    progress: Callable[[str], None]
    landmarks: tuple[str, ...] = ()
    """Folder names that mean something to the caller, and so are never taken for an archive's wrapping."""
    offline: bool = False
    warning: str = ""
    """Why the revision that `fetch` gave may be out of date all the same."""

    @abstractmethod
    def fetch(self, previous: Revision | None, wanted: str = "") -> Revision:
        """The current revision, or the `wanted` one where the source can still give it. Cheap when it is `previous`."""

    def tree(self, revision: Revision) -> Tree:
        return StoredTree(self.objects, revision.root, revision.path, self.limits)

    def folders(self) -> tuple[str, ...]:
        """The folders on this machine whose changes call for a new fetch."""
        return ()

    def check_signature(self, revision: Revision, allowed_signers: str) -> None:
        raise SourceError("only git sources are signed: remove allowed_signers, or pin the source with #sha256=")

    def temporary_file(self) -> IO[bytes]:
        # It has no name, so even a killed process leaves nothing behind.
        return tempfile.TemporaryFile(dir=self.scratch)
