"""Gather one skill's files: those in its folder, and those elsewhere that its text links to."""

import hashlib
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from skillpack.formats import references
from skillpack.formats.records import DOCUMENT, Diagnostic, File, Severity
from skillpack.formats.references import References
from skillpack.formats.scope import Scope, refusal
from sources.errors import FileError
from sources.tree import EXECUTABLE, FILES, FOLDER, LINK, Entry, Tree, join, link_loop, within

_MAX_THROUGH_LINKS = 10_000
_MAX_BROKEN_LINKS = 20
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_SEVERITIES: dict[str, Severity] = {
    "private-file": "info",
    "file-ignored": "info",
    "file-excluded": "info",
    "link-excluded": "warning",
    "link-dangling": "warning",
    "submodule": "warning",
}


class Content(NamedTuple):
    sha256: bytes
    size: int
    references: References


Contents = dict[tuple[bytes, bool], Content]
"""What is known of each file's bytes, so that a file that stands in many places is read once."""


def report(error: FileError, path: str) -> Diagnostic:
    return Diagnostic(error.code, _SEVERITIES.get(error.code, "error"), path, str(error), error.fix)


def read_bytes(tree: Tree, entry: Entry) -> bytes:
    if entry.kind not in FILES:
        raise link_loop() if entry.kind == FOLDER else refusal(entry.kind)
    data = tree.read(entry)
    if data.startswith(_LFS_POINTER) and len(data) < 1024:
        raise FileError("lfs-pointer", "this is a Git LFS pointer, not the file", "Commit the file itself.")
    return data


class Gatherer:
    """`own` holds the skill's folder at `home`; `source` is where it stands at `position`. Mostly they are one."""

    def __init__(
        self, source: Scope, own: Scope, home: str, position: str, contents: Contents, plugin_root: str
    ) -> None:
        self._source, self._own, self._home, self._position, self._contents = source, own, home, position, contents
        self._given_plugin_root = plugin_root
        self.files: dict[str, File] = {}
        self.linked: dict[str, File] = {}
        self.diagnostics: list[Diagnostic] = []
        self.plugin_root = "."
        self._texts: list[tuple[str, Entry, References]] = []
        self._through_links = 0

    def gather(self, folder: Entry, filename: str, document: Entry, data: bytes) -> None:
        """Everything but the skill's own document, which is `data`."""
        self._texts.append((filename, document, references.find(data)))
        self._folder(self._home, folder, "", (self._home,), skip=(filename, DOCUMENT))
        for path, entry, found in self._texts:
            self._follow_text(path, entry, found)

    def _folder(self, real: str, folder: Entry, path: str, chain: tuple[str, ...], skip: Iterable[str] = ()) -> None:
        for name, entry in self._own.tree.children(folder).items():
            self._through_links += len(chain) > 1
            if name in skip or (len(chain) > 1 and self._through_links > _MAX_THROUGH_LINKS + 1):
                continue
            try:
                self._entry(join(real, name), entry, join(path, name), chain)
            except FileError as error:
                self.diagnostics.append(report(error, join(self._position, join(path, name))))

    def _entry(self, real: str, entry: Entry, path: str, chain: tuple[str, ...]) -> None:
        """`chain` holds the real folders that links have led through on the way here."""
        tree = self._own.tree
        if len(chain) > 1 and (self._through_links > _MAX_THROUGH_LINKS or path.count("/") > tree.limits.depth):
            message = f"links bring in more than {_MAX_THROUGH_LINKS:,} files, or nest too deep; the rest is left out"
            raise FileError("link-limit", message, "Link to smaller folders.")
        if entry.ignored:
            raise FileError("file-ignored", "git ignores this, so it is left out", "")
        if self._source.excludes(join(self._position, path) + ("/" if entry.kind == FOLDER else "")):
            raise FileError("file-excluded", "the source's settings leave this out", "")
        if len(chain) > 1:
            self._own.check_reachable(real, self._home)
        if entry.kind == LINK:
            link, (real, entry) = real, self._own.follow(real, self._home)
            if entry.kind == FOLDER:
                if within(link, real) or real in chain:
                    raise link_loop()
                chain += (real,)
                tree.listing(real, entry)
                tree.prefetch(entry)
        if entry.kind != FOLDER:
            self.files[path] = self._file(tree, entry, path, follow=True)
        elif self._own is self._source and self._own.is_unselected_skill(real, entry):
            raise FileError("file-excluded", "the source's settings leave this out", "")
        else:
            self._folder(real, entry, path, chain)

    def _file(self, tree: Tree, entry: Entry, path: str, *, follow: bool = False) -> File:
        is_text = path.lower().endswith(".md")
        if (content := self._contents.get((entry.id, is_text))) is None or entry.kind not in FILES:
            data = read_bytes(tree, entry)
            content = Content(hashlib.sha256(data).digest(), len(data), references.find(data if is_text else b""))
            self._contents[entry.id, is_text] = content
        if follow and any(content.references):
            self._texts.append((path, entry, content.references))
        return File(path, entry.id, content.sha256, content.size, entry.kind == EXECUTABLE)

    def _follow_text(self, path: str, entry: Entry, found: References) -> None:
        here = posixpath.dirname(path)
        broken = {target for target in found.links if not self._reach(join(here, target))}
        for target in found.upward:
            if not self._reach(join(here, target)) and here:
                self._reach(target)  # Commands in a reference file still run from the skill's folder.
        if found.plugin:
            self.plugin_root = self._given_plugin_root or self._find_plugin_root()
        for target in found.plugin[1:]:
            self._reach(join(self.plugin_root, target), with_neighbours=True)
        if broken:
            links = [link for link in references.prose_links(self._own.tree.read(entry)) if link[0] in broken]
            for target, line in links[:_MAX_BROKEN_LINKS]:
                message, fix = f"the link to {target!r} leads to nothing that is served", "Correct or remove it."
                self.diagnostics.append(
                    Diagnostic("broken-link", "warning", join(self._position, path), message, fix, line)
                )

    def _reach(self, target: str, *, with_neighbours: bool = False) -> bool:
        """Take in what a path from the skill's folder leads to, and say whether it leads anywhere."""
        if target in self.files:
            return True
        position = posixpath.normpath(join(self._position, target))
        if within(position, ".."):
            return False
        position = "" if position == "." else position
        if within(position, self._position):
            path = position[len(self._position) :].lstrip("/")
            return path in self.files or path in ("", DOCUMENT) or self._is_own_folder(path)
        try:
            real, entry = self._source.follow(join(self._source.tree.base, position), self._source_home())
            if entry.kind != FOLDER:
                self._link(position, real, entry)
        except FileError:
            return False
        # A script needs the modules beside it, and a folder that a command names needs its files.
        folder = position if entry.kind == FOLDER else posixpath.dirname(position)
        if with_neighbours and not position.lower().endswith(".md") and not within(self._position, folder):
            self._link_folder(folder)
        return True

    def _is_own_folder(self, path: str) -> bool:
        entry = self._own.tree.entry(join(self._home, path))
        return entry is not None and entry.kind in (FOLDER, LINK)

    def _link(self, position: str, real: str, entry: Entry) -> None:
        # Another skill's text is read from that skill, so editing it does not change this one's version.
        if position.lower().endswith(".md") and entry.kind in FILES and self._is_in_other_skill(real):
            return
        path = posixpath.relpath("/" + position, "/" + self._position)
        self.linked[path] = self._file(self._source.tree, entry, path)

    def _link_folder(self, position: str) -> None:
        tree = self._source.tree
        with suppress(FileError):
            real, folder = self._source.follow(join(tree.base, position), self._source_home())
            tree.listing(real, folder)
            for path, _ in tree.walk(folder):
                self._through_links += 1
                if self._through_links > _MAX_THROUGH_LINKS:
                    return
                self._reach(posixpath.relpath("/" + join(position, path), "/" + self._position))

    def _source_home(self) -> str:
        return join(self._source.tree.base, self._position)

    def _is_in_other_skill(self, real: str) -> bool:
        while (real := posixpath.dirname(real)) and not within(self._source_home(), real):
            entry = self._source.tree.entry(real)
            if entry and self._source.position(real) is not None and self._source.skill_at(real, entry):
                return True
        return False

    def _find_plugin_root(self) -> str:
        """The way up to the folder with `.claude-plugin`, or else to the one that holds `skills`."""
        tree, segments = self._source.tree, self._position.split("/") if self._position else []
        upward = range(len(segments), -1, -1)
        marked = (n for n in upward if tree.entry(join(tree.base, "/".join([*segments[:n], ".claude-plugin"]))))
        depth = next(marked, None)
        if depth is None:
            depth = next((n for n in upward if segments[n:-1][:1] == ["skills"]), 0)
        return "/".join([".."] * (len(segments) - depth)) or "."
