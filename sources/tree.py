"""A revision's files. Path safety, link resolution and size limits live here, for every adapter."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sources.errors import FileError, SourceError
from sources.limits import Limits, exceeded

# Kinds of entry: git's modes, then those that are listed but can never be read.
FILE, EXECUTABLE, LINK, FOLDER, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o40000, 0o160000
UNSAFE, PRIVATE, UNREADABLE = 1, 2, 3
FILES = (FILE, EXECUTABLE)

_MAX_LINK_HOPS = 40
_UNSAFE_NAME = re.compile(r"[/\\\x00-\x1f\x7f\ud800-\udfff]|^\.{0,2}$")
_PRIVATE_NAME = re.compile(r"(?i)\.git|\.envrc|\.env(\.(?!(.*\.)?(example|sample|template|dist)$).*)?")
_LITTER_NAME = re.compile(r"\.DS_Store|Thumbs\.db|__MACOSX|__pycache__|\._.*|\.#.*|#.*#|\..*\.sw[a-p]|.*~")


class Entry(NamedTuple):
    kind: int
    id: bytes
    """Changes whenever the content does; a folder's covers everything below it."""
    ignored: bool = False


class Lookup(NamedTuple):
    """A question put to a tree: a path's `entry`, a folder's `content` or `spelling`, or what is `outside` a link."""

    what: str
    path: str
    marker: str = ""


class Tree(ABC):
    """Paths count from the source's top. `base` is the part that is served."""

    def __init__(self, root: Entry, path: str, limits: Limits) -> None:
        self.root = root
        self.limits = limits
        self.trail: list[Lookup] = []
        self._listings: dict[bytes, dict[str, Entry]] = {}
        self._spellings: dict[tuple[bytes, str], str | None] = {}
        try:
            self.base, self.base_entry = self.resolve(path)
        except FileError:
            self.base_entry = Entry(UNREADABLE, b"")
        if self.base_entry.kind != FOLDER:
            top = ", ".join([name for name, entry in self.children(root).items() if entry.kind == FOLDER][:12])
            raise SourceError(f"the path {path!r} is not a folder in this source: correct it. Top folders: {top}")

    @abstractmethod
    def _list(self, folder: Entry) -> Iterable[tuple[str, Entry]]: ...

    @abstractmethod
    def read(self, entry: Entry) -> bytes:
        """Raises FileError or BusyError where this one file cannot be had."""

    def prefetch(self, folder: Entry) -> None:  # noqa: B027
        """A hint that everything below a folder outside `base` is about to be read."""

    def outside(self, link: str, marker: str) -> "Tree | None":
        """The folder beyond the source that a link stands for, if it holds `marker`. Only a disk has such a beyond."""
        return None

    def children(self, folder: Entry) -> dict[str, Entry]:
        listing = self._listings.get(folder.id)
        if listing is None:
            listing = self._listings[folder.id] = {}
            for name, entry in self._list(folder):
                if _UNSAFE_NAME.search(name):
                    listing[ascii(name)[1:-1].replace("/", "\\/") or "''"] = Entry(UNSAFE, entry.id)
                elif name[0] == "." and _PRIVATE_NAME.fullmatch(name):
                    listing[name] = Entry(PRIVATE, entry.id)
                elif not is_litter(name):
                    listing[name] = entry
        return listing

    def spelling(self, folder: Entry, name: str) -> str | None:
        """What a folder calls its file or link of this name, in whatever letter case."""
        children, kinds = self.children(folder), (*FILES, LINK)
        if (entry := children.get(name)) and entry.kind in kinds:
            return name
        if (folder.id, name) not in self._spellings:  # Each link into a large folder asks again.
            alike = (one for one in children if len(one) == len(name) and one.lower() == name.lower())
            self._spellings[folder.id, name] = min((one for one in alike if children[one].kind in kinds), default=None)
        return self._spellings[folder.id, name]

    def entry(self, path: str) -> Entry | None:
        """What stands at a path, with no link followed."""
        self.trail.append(Lookup("entry", path))
        return self._find(path)

    def listing(self, path: str, folder: Entry) -> dict[str, Entry]:
        self.trail.append(Lookup("content", path))
        return self.children(folder)

    def answer(self, lookup: Lookup) -> bytes:
        """A value that stays the same for as long as the lookup's result does."""
        if lookup.what == "outside":
            other = self.outside(lookup.path, lookup.marker)
            return other.root.id if other else b""
        entry = self._find(lookup.path)
        if entry is None:
            return b""
        if lookup.what == "spelling":
            return (self.spelling(entry, lookup.marker) or "").encode() if entry.kind == FOLDER else b""
        content = entry.id if entry.kind != FOLDER or lookup.what == "content" else b""
        return b"%o %d %b" % (entry.kind, entry.ignored, content)

    def resolve(self, path: str) -> tuple[str, Entry]:
        """The real path and entry once every link is followed. No link leaves the source."""
        real, entry, hops = "", self.root, 0
        pending = path.split("/")[::-1]
        while pending:
            name = pending.pop()
            if entry.kind != FOLDER:
                raise _leads_to_nothing()
            if name in ("", "."):
                continue
            if name == ".." and not real:
                raise _leaves_source()
            step = posixpath.dirname(real) if name == ".." else join(real, name)
            found = self.entry(step)
            if found is None:
                raise _leads_to_nothing()
            if found.kind != LINK:
                real, entry = step, found
                continue
            hops += 1
            if hops > _MAX_LINK_HOPS:
                raise link_loop()
            target = self.read(found)[:4096].decode("utf-8", "replace")
            if re.match(r"[/\\]|[A-Za-z]:", target):
                raise _leaves_source()
            pending += target.split("/")[::-1]
        return real, entry

    def walk(self, folder: Entry, path: str = "") -> Iterator[tuple[str, Entry]]:
        """Everything but folders below a folder, in order, with no link followed."""
        for name, entry in sorted(self.children(folder).items()):
            if entry.kind == FOLDER:
                yield from self.walk(entry, join(path, name))
            else:
                yield join(path, name), entry

    def measure(self, folder: Entry, known: dict[bytes, tuple[int, int]]) -> dict[bytes, tuple[int, int]]:
        """Refuse a folder with too many entries or levels, in one step for each distinct folder below it.

        Returns each folder's count and height, which as `known` spare the next revision the unchanged parts.
        """
        sizes: dict[bytes, tuple[int, int]] = {}

        def visit(current: Entry, depth: int) -> tuple[int, int]:
            size = sizes.get(current.id) or known.get(current.id)
            if size is None:
                if depth > self.limits.depth:
                    raise exceeded(self.limits, "depth")
                entries = self.children(current).values()
                below = [visit(entry, depth + 1) for entry in entries if entry.kind == FOLDER]
                count = len(entries) + sum(count for count, _ in below)
                size = count, max((height + 1 for _, height in below), default=0)
            if size[0] > self.limits.file_count:
                raise exceeded(self.limits, "file_count")
            if depth + size[1] > self.limits.depth:
                raise exceeded(self.limits, "depth")
            sizes[current.id] = size
            return size

        visit(folder, 0)
        return sizes

    def too_large(self) -> FileError:
        return FileError(
            "file-too-large",
            f"the file is past the file_size limit of {self.limits.file_size:,} bytes",
            "Make it smaller, or raise limits.file_size in the config file.",
        )

    def _find(self, path: str) -> Entry | None:
        entry: Entry | None = self.root
        for name in path.split("/") if path else ():
            if entry is None or entry.kind != FOLDER:
                return None
            entry = self.children(entry).get(name)
        return entry


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def is_litter(name: str) -> bool:
    """Whether an editor or a file manager left this behind. Such files are no part of any tree."""
    return _LITTER_NAME.fullmatch(name) is not None


def link_loop() -> FileError:
    return FileError("link-loop", "the link leads back to itself", "Remove the link.")


def _leads_to_nothing() -> FileError:
    return FileError("link-dangling", "the link leads to nothing", "Restore its target, or remove it.")


def _leaves_source() -> FileError:
    return FileError("link-outside", "the link leads outside the source", "Copy its target into the source.")
