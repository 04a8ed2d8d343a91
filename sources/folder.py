"""A folder, served as it stands on disk."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable

from sources import ignore
from sources.adapter import Adapter, Revision
from sources.errors import BusyError, FileError, SourceError
from sources.limits import Limits, Meter, exceeded
from sources.objects import BLOB, Objects
from sources.tree import EXECUTABLE, FILE, FOLDER, LINK, UNREADABLE, UNSAFE, Entry, Lookup, Tree, is_litter
from sources.volume import volume_data
from sources.writers import has_writer

SETTLE_SECONDS = 0.3
"""How long a file must go unchanged before it counts as written."""
_LOOKS = 3


class FolderAdapter(Adapter):
    _tree: "FolderTree | None" = None

    def fetch(self, previous: Revision | None, wanted: str = "") -> Revision:
        looks, size = 0, 0
        while True:
            started = time.time()
            tree = self._tree = FolderTree(self._top(), self.location.path, self.limits, self.objects)
            # A folder that is being deleted is waited for to the end, or its remains would be the last good revision.
            looks, size = looks + (tree.count.total >= size), tree.count.total
            # A checkout or a copy that is under way would show old and new files together.
            if tree.last_change < started - SETTLE_SECONDS or looks == _LOOKS:
                return Revision(tree.base_entry.id.hex(), b"", self.location.path)
            time.sleep(max(0, tree.last_change + SETTLE_SECONDS - time.time()))

    def tree(self, revision: Revision) -> Tree:
        assert self._tree, "a folder has no revision but the one just fetched"
        return self._tree

    def folders(self) -> tuple[str, ...]:
        return (self._tree.served, *sorted(self._tree.beyond)) if self._tree else ()

    def _top(self) -> str:
        top = self.location.address
        try:
            names = os.listdir(top)
        except NotADirectoryError:
            raise SourceError(f"{top} is a file, and no archive: give the folder that holds it") from None
        except OSError as error:
            raise SourceError(
                f"cannot read the folder {top} ({error.strerror}): check the path; a repo's address starts with https://"
            ) from None
        if not names:
            raise SourceError(f"the folder {top} is empty: if it is a volume, mount it")
        return volume_data(os.path.realpath(top))


class FolderTree(Tree):
    """An id stands for a file's place and status, so only a file that changed is read again."""

    def __init__(self, top: str, path: str, limits: Limits, objects: Objects) -> None:
        self.top = top
        self.last_change = 0.0
        self._objects, self.limits = objects, limits
        self.served = os.path.realpath(os.path.join(top, path))
        self.count, self._bytes = Meter(limits, "file_count"), Meter(limits, "unpacked_size")
        self._paths: dict[bytes, str] = {}
        self._scanned: dict[bytes, list[tuple[str, Entry]]] = {}
        self._unscanned: dict[bytes, tuple[str, ignore.Rules]] = {}
        self.beyond: dict[str, FolderTree] = {}
        try:
            rules = ignore.inherited(top)
        except OSError as error:
            raise SourceError(f"cannot read {error.filename} ({error.strerror}): make it readable") from None
        super().__init__(self._folder(top, rules, None, False), path, limits)
        if path and not self.children(self.base_entry):
            raise SourceError(f"the folder {self.served} is empty: if it is a volume, mount it")

    def _list(self, folder: Entry) -> Iterable[tuple[str, Entry]]:
        if folder.id in self._unscanned:
            path, rules = self._unscanned[folder.id]
            try:
                return self._scan(path, rules, None)
            except OSError as error:
                if self.served.startswith(os.path.join(path, "")):
                    raise _unreadable(path, error) from None
                return []  # Only a link leads here, and that link alone is then reported.
        return self._scanned[folder.id]

    def read(self, entry: Entry) -> bytes:
        path = self._paths[entry.id]
        if entry.kind == LINK:
            return os.fsencode(path)
        flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
        try:
            with open(path, "rb", buffering=0, opener=lambda name, mode: os.open(name, mode | flags)) as file:
                status = os.fstat(file.fileno())
                if status.st_size > self.limits.file_size:
                    raise self.too_large()
                if abs(time.time() - status.st_mtime) < SETTLE_SECONDS or has_writer(file.fileno()):
                    raise BusyError(path)
                data = file.read(status.st_size + 1)
                # This also catches a folder on the way that was swapped for a link since the scan.
                if _file_id(path, os.fstat(file.fileno())) != entry.id or len(data) != status.st_size:
                    raise BusyError(path)
        except FileNotFoundError:
            raise BusyError(path) from None
        except OSError as error:
            raise FileError(
                "file-unreadable", f"cannot read the file ({error.strerror})", "Make it readable."
            ) from None
        self._bytes.add(len(data))
        self._objects.put(entry.id, BLOB, data)
        return data

    def outside(self, link: str, marker: str) -> Tree | None:
        self.trail.append(Lookup("outside", link, marker))
        target = os.path.realpath(os.path.join(self.top, link))
        try:
            if marker.lower() not in map(str.lower, os.listdir(target)):
                return None
        except OSError:
            return None
        if target not in self.beyond:
            self.beyond[target] = FolderTree(target, "", self.limits, self._objects)
        return self.beyond[target]

    def _folder(self, path: str, rules: ignore.Rules, depth: int | None, ignored: bool) -> Entry:
        """`depth` counts from the served folder. Folders beside that one are listed only if a link leads there."""
        if depth is None and path != self.served:
            self._unscanned[key := os.urandom(20)] = path, rules
            return Entry(FOLDER, key, ignored)
        if (depth or 0) > self.limits.depth:
            raise exceeded(self.limits, "depth")
        try:
            entries = self._scan(path, rules, depth or 0)
            if entries and not ignored:
                self._note_change(os.lstat(path))  # Only a folder's own time shows a deletion, or `cp -p`.
        except OSError as error:
            if depth is None:
                raise _unreadable(path, error) from None
            if isinstance(error, FileNotFoundError):
                self.last_change = time.time()
            return Entry(UNREADABLE, b"")
        self._scanned[key := _id(repr(entries))] = entries
        return Entry(FOLDER, key, ignored)

    def _scan(self, folder: str, rules: ignore.Rules, depth: int | None) -> list[tuple[str, Entry]]:
        with os.scandir(folder) as listing:
            items = {item.name: item for item in listing}
        if depth and "CACHEDIR.TAG" in items:  # A cache, perhaps our own.
            return []
        if "..data" in items and (data := volume_data(folder)) != folder:
            return self._scan(data, rules, depth)
        if ".gitignore" in items:
            rules += ignore.read(folder)
        self.count.add(len(items))
        entries = []
        for name, item in sorted(items.items()):
            if name == ".git" or is_litter(name):
                continue
            if item.is_dir(follow_symlinks=False) and not _is_junction(item.path):
                ignored, inner = ignore.enter(rules, item.path) if rules else (False, rules)
                entries.append((name, self._folder(item.path, inner, None if depth is None else depth + 1, ignored)))
            elif entry := self._file(item.path, bool(rules) and ignore.ignores(rules, item.path)):
                entries.append((name, entry))
        return entries

    def _file(self, path: str, ignored: bool) -> Entry | None:
        try:
            status = os.lstat(path)
            target = self._target(path) if stat.S_ISLNK(status.st_mode) or _is_junction(path) else None
        except FileNotFoundError:
            self.last_change = time.time()
            return None
        if target is not None:
            self._paths[key := _id(f"link {target}")] = target
            return Entry(LINK, key, ignored)
        if not stat.S_ISREG(status.st_mode):
            return Entry(UNSAFE, b"")
        if not ignored:
            self._note_change(status)
        self._paths[key := _file_id(path, status)] = path
        return Entry(EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE, key, ignored)

    def _note_change(self, status: os.stat_result) -> None:
        if self.last_change < status.st_mtime <= time.time():
            self.last_change = status.st_mtime

    def _target(self, link: str) -> str:
        """A link's target, made relative where it lies in the source by whatever way it gets there."""
        folder, name = os.path.split(os.path.join(os.path.dirname(link), os.readlink(link)))
        # A link that this one leads to is left for the tree to follow, since its name may be `.env`.
        for real in os.path.normpath(os.path.join(os.path.realpath(folder), name)), os.path.realpath(link):
            if (real + os.sep).startswith(os.path.join(self.top, "")):
                return os.path.relpath(real, os.path.dirname(link)).replace(os.sep, "/")
        return real


def _is_junction(path: str) -> bool:
    """Windows has a second kind of link, which passes for a folder."""
    if sys.platform == "win32":
        return os.lstat(path).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def _unreadable(folder: str, error: OSError) -> SourceError:
    return SourceError(f"cannot read the folder {folder} ({error.strerror}): make it readable")


def _id(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=20).digest()


def _file_id(path: str, status: os.stat_result) -> bytes:
    changed = status.st_ctime_ns if os.name == "posix" else 0
    return _id(f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {changed} {path}")
