"""What of a tree may be served: `path`, `link_roots`, `include` and `exclude`."""

import posixpath
from collections.abc import Callable
from contextlib import suppress

from skillpack.formats.reading import Reading
from skillpack.formats.records import DOCUMENT
from skillpack.formats.skill import SkillDocument, read_skill
from sources.errors import FileError
from sources.tree import FILES, FOLDER, LINK, PRIVATE, SUBMODULE, UNREADABLE, UNSAFE, Entry, Tree, join, within

_REFUSALS = {
    PRIVATE: ("private-file", "files of this name hold secrets or git's data, and are never served", ""),
    SUBMODULE: ("submodule", "submodules are not fetched", "Add its repo as a source, or commit its files."),
    UNREADABLE: ("file-unreadable", "the folder cannot be read", "Make it readable."),
    UNSAFE: ("unsafe-path", "this is not a plain file with a portable name", "Rename or remove it."),
}


class Scope:
    """A *real* path counts from the tree's top; a *position* counts from the served part."""

    def __init__(self, tree: Tree, reading: Reading) -> None:
        self.tree, self.reading = tree, reading
        self._included, self._excluded = _matcher(reading.include), _matcher(reading.exclude)
        self._names: dict[tuple[str, bytes], str] = {}

    def position(self, real: str) -> str | None:
        return real[len(self.tree.base) :].lstrip("/") if within(real, self.tree.base) else None

    def includes(self, name: str, path: str) -> bool:
        return self._included(name) or self._included(path)

    def selects(self, name: str, path: str) -> bool:
        wanted = not self.reading.include or self.includes(name, path)
        return wanted and not self.excludes(name) and not self.excludes(path)

    def excludes(self, name_or_path: str) -> bool:
        return self._excluded(name_or_path)

    def follow(self, link: str, home: str | None = None) -> tuple[str, Entry]:
        """Where a link leads, if it may: into the served part, a link root or its own skill's `home`."""
        real, entry = self.tree.resolve(link)
        roots = (self.tree.base, *self.reading.link_roots, *(() if home is None else (home,)))
        if not any(within(real, root) for root in roots):
            raise leaves_path()
        self.check_reachable(real, home)
        return real, entry

    def check_reachable(self, real: str, home: str | None = None) -> None:
        """Refuse a link's way to what the settings or git leave out. What is in `home` is the skill's own."""
        if self._left_out(real, home):
            raise FileError("link-excluded", "the link leads to a file that is left out", "Remove the link.")

    def document_name(self, folder: Entry) -> str | None:
        """The name of a folder's SKILL.md, in whatever letter case."""
        children = self.tree.children(folder)
        if (entry := children.get(DOCUMENT)) and entry.kind in (*FILES, LINK):
            return DOCUMENT
        spellings = (name for name in children if len(name) == len(DOCUMENT) and name.lower() == DOCUMENT.lower())
        return min((name for name in spellings if children[name].kind in (*FILES, LINK)), default=None)

    def read_skill(self, position: str, filename: str, data: bytes) -> SkillDocument:
        folder = posixpath.basename(position or self.tree.base) or self.reading.root_name
        path, limits = join(position, filename), self.tree.limits
        return read_skill(path, data, folder, limits, at_root=not position, strict=self.reading.strict)

    def is_unselected_skill(self, real: str, folder: Entry) -> bool:
        if not (self.reading.include or self.reading.exclude) or not (filename := self.skill_at(real, folder)):
            return False
        position = self.position(real)
        position = real if position is None else position
        name = ""
        with suppress(FileError):
            _, entry = self.tree.resolve(join(real, filename))
            if (real, entry.id) not in self._names and entry.kind in FILES:
                self._names[real, entry.id] = self.read_skill(position, filename, self.tree.read(entry)).name
            name = self._names.get((real, entry.id), "")
        return not self.selects(name, join(position, filename))

    def skill_at(self, real: str, folder: Entry) -> str | None:
        """As `document_name`, for a folder that the caller's result then depends on."""
        filename = self.document_name(folder) if folder.kind == FOLDER else None
        self.tree.entry(join(real, filename or DOCUMENT))
        return filename

    def _left_out(self, real: str, home: str | None) -> bool:
        position = self.position(real)
        if self.excludes(real if position is None else position):
            return True
        if self.reading.only != "skills" and "commands" in real.split("/")[:-1]:
            command = posixpath.basename(posixpath.splitext(real.removesuffix("/COMMAND.md"))[0])
            if self.excludes(command):
                return True
        path = real
        # Folders that hold the skill itself were judged on the way to it.
        while path and not within(self.tree.base if home is None else home, path):
            entry = self.tree.entry(path)
            if entry and (entry.ignored or self.is_unselected_skill(path, entry)):
                return True
            path = posixpath.dirname(path)
        return False


def refusal(kind: int) -> FileError:
    return FileError(*_REFUSALS[kind])


def leaves_path() -> FileError:
    return FileError(
        "link-outside", "the link leads outside the source's path", "Copy its target in, or list it in link_roots."
    )


def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns)
    return lambda path: bool(path) and spec.match_file(path)
