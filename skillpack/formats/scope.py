"""What of a tree may be served: `path`, `link_roots`, `include` and `exclude`."""

import posixpath
from contextlib import suppress

from skillpack.formats import frontmatter
from skillpack.formats.command import DECLARED, as_command_name, declared_name
from skillpack.formats.patterns import Patterns
from skillpack.formats.reading import Reading
from skillpack.formats.records import DOCUMENT, Names
from skillpack.formats.skill import SkillDocument, read_skill
from sources.errors import FileError, SourceError
from sources.tree import FILES, FOLDER, PRIVATE, SUBMODULE, UNREADABLE, UNSAFE, Entry, Lookup, Tree, join, within

_REFUSALS = {
    PRIVATE: ("private-file", "files of this name hold secrets or git's data, and are never served", ""),
    SUBMODULE: ("submodule", "submodules are not fetched", "Add its repo as a source, or commit its files."),
    UNREADABLE: ("file-unreadable", "the folder cannot be read", "Make it readable."),
    UNSAFE: ("unsafe-path", "this is not a plain file with a portable name", "Rename or remove it."),
}


class Scope:
    """A *real* path counts from the tree's top; a *position* counts from the served part."""

    def __init__(self, tree: Tree, reading: Reading, names: Names | None = None) -> None:
        self.tree, self.reading, self.names = tree, reading, names
        self._included, self._excluded = Patterns(reading.include), Patterns(reading.exclude)
        top = (tree.base or reading.root_name).lower().split("/")
        self.starts_in_commands = reading.only == "commands" or "commands" in top
        self._sizes: dict[bytes, tuple[int, int]] = {}
        self._skill_names: dict[tuple[str, bytes], str] = {}

    def position(self, real: str) -> str | None:
        return real[len(self.tree.base) :].lstrip("/") if within(real, self.tree.base) else None

    def is_listed(self, position: str) -> bool:
        """A tree that names its skills has no others."""
        return self.names is None or position in self.names.skills or position in self.names.copies

    def includes(self, name: str, path: str) -> bool:
        return self._included.cover(name, path)

    def selects(self, name: str, path: str) -> bool:
        return (not self.reading.include or self.includes(name, path)) and not self._excluded.cover(name, path)

    def excludes(self, name_or_path: str) -> bool:
        return self._excluded.matches(name_or_path)

    def excludes_file(self, path: str, real: str | None = None) -> bool:
        """Whether a file is excluded by its path, or by the name that it has as a command."""
        if not self.reading.exclude:
            return False
        names = self._command_names(path, join(self.tree.base, path) if real is None else real)
        return any(self._excluded.cover(name, path) for name in names or [""])

    def _command_names(self, path: str, real: str) -> list[str]:
        """Each name that a file may have, as NAME.md or as its folder's COMMAND.md."""
        *folders, filename = path.lower().split("/")
        among_commands = "commands" in folders or self.starts_in_commands
        if self.reading.only == "skills" or not among_commands or not filename.endswith(".md"):
            return []
        names = [as_command_name(posixpath.basename(path)[:-3])]
        if filename == DECLARED.lower():
            with suppress(FileError):
                _, entry = self.tree.resolve(real)
                if entry.kind in FILES:
                    document = frontmatter.read(path, self.tree.read(entry), self.tree.limits)
                    names.append(as_command_name(declared_name(document, self.reading.root_name)))
        return names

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
            raise _leads_to_left_out()

    def check_alias(self, real: str, home: str, position: str) -> None:
        """A skill that a link brings from `home` to `position` has its files excluded by where they stand there."""
        if within(real, home) and self.excludes_file(join(position, real[len(home) :].lstrip("/"))):
            raise _leads_to_left_out()

    def document_name(self, folder: Entry) -> str | None:
        """The name of a folder's SKILL.md, in whatever letter case."""
        return self.tree.spelling(folder, DOCUMENT)

    def read_skill(self, position: str, filename: str, data: bytes) -> SkillDocument:
        folder = posixpath.basename(position or self.tree.base) or self.reading.root_name
        path, limits = join(position, filename), self.tree.limits
        return read_skill(path, data, folder, limits, at_root=not position, strict=self.reading.strict)

    def bring_in(self, real: str, folder: Entry) -> None:
        """Make ready a folder that a link leads to. It may lie beyond the served part, which alone was measured."""
        self.tree.listing(real, folder)
        if self.position(real) is None:
            try:
                self._sizes |= self.tree.measure(folder, self._sizes)
            except SourceError as error:
                raise FileError("link-limit", f"the link cannot be followed: {error}", "Remove the link.") from None
            self.tree.prefetch(folder)

    def outside_skill(self, link: str) -> "tuple[Scope, str] | None":
        """The skill elsewhere on the disk that a link stands for, and its document's name."""
        if other := self.tree.outside(link, DOCUMENT):
            own = Scope(other, Reading())
            if filename := own.document_name(other.root):
                return own, filename
        return None

    def is_unselected_skill(self, real: str, folder: Entry) -> bool:
        if not (self.reading.include or self.reading.exclude) or not (filename := self.skill_at(real, folder)):
            return False
        position = self.position(real)
        position = real if position is None else position
        name = ""
        with suppress(FileError):
            _, entry = self.tree.resolve(join(real, filename))
            if (real, entry.id) not in self._skill_names and entry.kind in FILES:
                self._skill_names[real, entry.id] = self.read_skill(position, filename, self.tree.read(entry)).name
            name = self._skill_names.get((real, entry.id), "")
        return not self.selects(name, join(position, filename))

    def skill_at(self, real: str, folder: Entry) -> str | None:
        """As `document_name`, for a folder that the caller's result then depends on."""
        self.tree.trail.append(Lookup("spelling", real, DOCUMENT))
        return self.document_name(folder) if folder.kind == FOLDER else None

    def _left_out(self, real: str, home: str | None) -> bool:
        position = self.position(real)
        if self.excludes_file(real if position is None else position, real):
            return True
        # The document of a skill that holds this one is that skill's alone, though the files beside it are shared.
        above, name = posixpath.split(real)
        if name.lower() == DOCUMENT.lower() and above != home and within(above, self.tree.base):
            folder = self.tree.entry(above)
            if folder and self.is_unselected_skill(above, folder):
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


def _leads_to_left_out() -> FileError:
    return FileError("link-excluded", "the link leads to a file that is left out", "Remove the link.")
