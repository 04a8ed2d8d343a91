"""Trees kept as git-shaped objects in a store that the caller provides."""

import hashlib
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from sources.errors import SourceError
from sources.limits import Limits
from sources.tree import EXECUTABLE, FILE, FOLDER, LINK, SUBMODULE, UNSAFE, Entry, Tree

# Git's object types, and a marker that stands for a blob too large to keep.
COMMIT, TREE, BLOB, TAG, OVERSIZE = 1, 2, 3, 4, 9
_TYPE_NAMES = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}


class Objects(Protocol):
    def get(self, key: bytes) -> tuple[int, bytes] | None: ...

    def require(self, key: bytes) -> bytes:
        """An object that was put earlier. Its absence is the store's fault, and the store says so."""

    def has(self, key: bytes) -> bool: ...

    def put(self, key: bytes, kind: int, data: bytes) -> None: ...


def hasher(kind: int, size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"%b %d\0" % (_TYPE_NAMES[kind], size), usedforsecurity=False)


def store(objects: Objects, kind: int, data: bytes) -> bytes:
    digest = hasher(kind, len(data))
    digest.update(data)
    objects.put(key := digest.digest(), kind, data)
    return key


def store_folder(objects: Objects, entries: dict[str, Entry]) -> Entry:
    rows = (
        b"%o %b\0%b" % (entry.kind, name.encode("utf-8", "surrogateescape").replace(b"\0", b"\1"), entry.id)
        for name, entry in sorted(entries.items())
    )
    return Entry(FOLDER, store(objects, TREE, b"".join(rows)))


def parse_folder(data: bytes) -> Iterator[tuple[str, Entry]]:
    from dulwich.errors import ObjectFormatException
    from dulwich.objects import parse_tree

    try:
        for name, mode, key in parse_tree(data, 20):
            if mode not in (FILE, FOLDER, LINK, SUBMODULE):
                mode = (EXECUTABLE if mode & stat.S_IXUSR else FILE) if stat.S_IFMT(mode) == stat.S_IFREG else UNSAFE
            yield name.decode("utf-8", "surrogateescape"), Entry(mode, bytes.fromhex(key.decode()))
    except ObjectFormatException as error:
        raise SourceError(f"the repo holds a malformed tree ({error}): run git fsck on it") from None


def pointee(data: bytes) -> bytes:
    """A commit's tree, or what a tag points to."""
    if not (match := re.match(rb"(?:tree|object) ([0-9a-f]{40})\n", data)):
        raise SourceError("the repo holds a malformed commit or tag: run git fsck on it")
    return bytes.fromhex(match[1].decode())


def reachable(objects: Objects, root: bytes, found: set[bytes]) -> None:
    """Add a stored folder, and all below it, to `found`."""
    pending = [root]
    while pending:
        key = pending.pop()
        if key in found:
            continue
        found.add(key)
        if (stored := objects.get(key)) and stored[0] == TREE:
            for _, entry in parse_folder(stored[1]):
                (pending.append if entry.kind == FOLDER else found.add)(entry.id)


class StoredTree(Tree):
    """`fill` fetches the blobs below an entry that a partial fetch left behind."""

    def __init__(
        self, objects: Objects, root: bytes, path: str, limits: Limits, fill: Callable[[Entry], None] | None = None
    ) -> None:
        self._objects, self._fill = objects, fill
        super().__init__(Entry(FOLDER, root), path, limits)

    def _list(self, folder: Entry) -> Iterable[tuple[str, Entry]]:
        return parse_folder(self._objects.require(folder.id))

    def prefetch(self, folder: Entry) -> None:
        if self._fill:
            self._fill(folder)

    def read(self, entry: Entry) -> bytes:
        stored = self._objects.get(entry.id)
        if stored is None:
            self.prefetch(entry)
            stored = self._objects.get(entry.id) or (BLOB, self._objects.require(entry.id))
        if stored[0] == OVERSIZE or len(stored[1]) > self.limits.file_size:
            raise self.too_large()
        return stored[1]
