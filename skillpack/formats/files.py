"""Gather one skill's files: those in its folder, and those elsewhere that its text links to."""

import hashlib
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from skillpack.formats import references
from skillpack.formats.neighbours import is_in_linked_skill, is_neighbours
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


def ignored_by_git() -> FileError:
    return FileError("file-ignored", "git ignores this, so it is left out", "")


def read_bytes(tree: Tree, entry: Entry) -> bytes:
    if entry.kind not in FILES:
        raise link_loop() if entry.kind == FOLDER else refusal(entry.kind)
    data = tree.read(entry)
    if data.startswith(_LFS_POINTER) and len(data) < 1024:
        raise FileError("lfs-pointer", "this is a Git LFS pointer, not the file", "Commit the file itself.")
    return data


class Gatherer:
    """`own` holds the skill's folder at `home`; `source` is where it stands at `position`. Mostly they are one."""

    def __init__(self, source: Scope, own: Scope, home: str, position: str, contents: Contents) -> None:
        self._source, self._own, self._home, self._position, self._contents = source, own, home, position, contents
        self.files: dict[str, File] = {}
        self.linked: dict[str, File] = {}
        self.diagnostics: list[Diagnostic] = []
        self.plugin_root = "."
        self._texts: list[tuple[str, Entry, References]] = []
        self._through_links = 0
        self._linked_folders: set[str] = set()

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
            raise ignored_by_git()
        if self._source.excludes_file(join(self._position, path) + ("/" if entry.kind == FOLDER else "")):
            raise FileError("file-excluded", "the source's settings leave this out", "")
        if len(chain) > 1:
            self._own.check_reachable(real, self._home)
            self._source.check_alias(real, self._home, self._position)
        if entry.kind == LINK:
            link, (real, entry) = real, self._own.follow(real, self._home)
            self._source.check_alias(real, self._home, self._position)
            if entry.kind == FOLDER:
                if within(link, real) or real in chain:
                    raise link_loop()
                chain += (real,)
                self._own.bring_in(real, entry)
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
        # The specification counts paths from the skill's folder, and some authors do so in every file.
        broken = {target for target in found.links if not self._reach(join(here, target)) and target not in self.files}
        for target in found.upward:
            if not self._reach(join(here, target)) and here:
                self._reach(target)  # Commands in a reference file still run from the skill's folder.
        if found.plugin:
            self.plugin_root = self._find_plugin_root()
        for target in found.plugin[1:]:
            self._reach(join(self.plugin_root, target), on_disk=True)
        if broken:
            links = [link for link in references.prose_links(self._own.tree.read(entry)) if link[0] in broken]
            for target, line in links[:_MAX_BROKEN_LINKS]:
                message, fix = f"the link to {target!r} leads to nothing that is served", "Correct or remove it."
                self.diagnostics.append(
                    Diagnostic("broken-link", "warning", join(self._position, path), message, fix, line)
                )

    def _reach(self, target: str, *, on_disk: bool = False) -> bool:
        """Take in what a path from the skill's folder leads to, and say whether it leads anywhere.

        A path that is `on_disk` is filled in for the agent's shell, so all that it needs must come with the skill.
        """
        if target in self.files:
            return True
        position = posixpath.normpath(join(self._position, target))
        if within(position, ".."):
            return False
        position = "" if position == "." else position
        if within(position, self._position):
            path = position[len(self._position) :].lstrip("/")
            return path in self.files or path in ("", DOCUMENT) or self._is_own_folder(path)
        if self._source.excludes_file(position):
            return False
        try:
            real, entry = self._source.follow(join(self._source.tree.base, position), self._source_home())
            # Another skill's text is read from that skill, so editing it does not change this one's version.
            is_text = entry.kind in FILES and position.lower().endswith(".md") and not on_disk
            if entry.kind != FOLDER and not (is_text and is_neighbours(self._source, self._position, position, real)):
                path = posixpath.relpath("/" + position, "/" + self._position)
                self.linked[path] = self._file(self._source.tree, entry, path)
        except FileError as error:
            return error.code == "link-outside" and is_in_linked_skill(self._source, self._position, position)
        # A script needs the modules beside it, and a folder that a command names needs its files.
        folder = position if entry.kind == FOLDER else posixpath.dirname(position)
        if on_disk and not position.lower().endswith(".md") and not within(self._position, folder):
            self._link_folder(folder)
        return True

    def _is_own_folder(self, path: str) -> bool:
        entry = self._own.tree.entry(join(self._home, path))
        return entry is not None and entry.kind in (FOLDER, LINK)

    def _link_folder(self, position: str) -> None:
        if position in self._linked_folders:
            return
        self._linked_folders.add(position)
        tree = self._source.tree
        with suppress(FileError):
            real, folder = self._source.follow(join(tree.base, position), self._source_home())
            self._source.bring_in(real, folder)
            for path, _ in tree.walk(folder):
                self._through_links += 1
                if self._through_links > _MAX_THROUGH_LINKS:
                    return
                self._reach(posixpath.relpath("/" + join(position, path), "/" + self._position))

    def _source_home(self) -> str:
        return join(self._source.tree.base, self._position)

    def _find_plugin_root(self) -> str:
        """The way up to the folder with `.claude-plugin`, or else to the one that holds `skills`."""
        if self._source.names:
            return self._source.names.plugin_roots.get(self._position, ".")
        tree, segments = self._source.tree, self._position.split("/") if self._position else []
        upward = range(len(segments), -1, -1)
        marked = (n for n in upward if tree.entry(join(tree.base, "/".join([*segments[:n], ".claude-plugin"]))))
        depth = next(marked, None)
        if depth is None:
            depth = next((n for n in upward if segments[n:-1][:1] == ["skills"]), 0)
        return "/".join([".."] * (len(segments) - depth)) or "."
