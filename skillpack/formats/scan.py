"""Walk a tree for skills and commands. Parts that have not changed since the last walk are not read again."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from skillpack.formats.command import DECLARED
from skillpack.formats.files import report
from skillpack.formats.names import Candidate
from skillpack.formats.reader import SKIPPED_FOLDERS, Finding, Reader, Sink
from skillpack.formats.reading import Reading
from skillpack.formats.records import DOCUMENT, Diagnostic, Names, Record
from skillpack.formats.scope import Scope, leaves_path, refusal
from sources.errors import BusyError, FileError
from sources.limits import Meter
from sources.tree import FILES, FOLDER, LINK, PRIVATE, Entry, Lookup, Tree, join, within

BUSY = "being-written"
_NEVER_HOLDS = (Lookup("outside", "", "\0"), b"never")


class Context(NamedTuple):
    """What a folder inherits from those above it."""

    skipped_by: str = ""
    in_skill: bool = False
    in_commands: bool = False
    linked: bool = False


class Node(Record):
    """What was found at one entry and below it. It holds for as long as `id`, `context` and `depends` do."""

    id: bytes
    context: Context
    files: int = 0
    size: int = 0
    candidate: Candidate | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    depends: tuple[tuple[Lookup, bytes], ...] = ()
    """The answers to lookups outside this entry, such as a link's."""
    children: "dict[str, Node] | None" = None

    def holds_for(self, tree: Tree, entry: Entry) -> bool:
        return self.id == entry.id and (not self.depends or all(tree.answer(ask) == was for ask, was in self.depends))

    def flatten(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            if node.children:
                pending += node.children.values()


class Scanner:
    def __init__(self, tree: Tree, reading: Reading, sink: Sink, names: Names | None = None) -> None:
        self._tree, self._reading, self._names = tree, reading, names
        self.scope = Scope(tree, reading)
        self._reader = Reader(self.scope, sink, names)
        # Links can multiply a tree that is small by itself.
        self._files, self._size = Meter(tree.limits, "file_count"), Meter(tree.limits, "unpacked_size")

    def scan(self, previous: Node | None) -> Node:
        tree, reading = self._tree, self._reading
        in_commands = reading.only == "commands" or (posixpath.basename(tree.base) or reading.root_name) == "commands"
        return self._visit(tree.base, tree.base_entry, "", Context(in_commands=in_commands), previous)

    def _visit(self, real: str, entry: Entry, position: str, context: Context, previous: Node | None) -> Node:
        tree = self._tree
        if previous and previous.context == context and previous.holds_for(tree, entry):
            self._count(previous.files, previous.size)
            return previous
        outer_trail, tree.trail = tree.trail, []
        children: dict[str, Node] = {}
        depends: dict[Lookup, bytes] = {}
        try:
            finding = self._read(real, entry, position, context, previous, children)
        except BusyError as error:
            finding = _keep_previous(previous, position, str(error))
            children = dict(previous.children or {}) if previous else {}
            depends.update([_NEVER_HOLDS])
        trail, tree.trail = dict.fromkeys(tree.trail), []
        depends.update((lookup, tree.answer(lookup)) for lookup in trail if _is_beyond(lookup, real))
        tree.trail = outer_trail
        self._count(finding.files, finding.size)
        files, size = finding.files, finding.size
        fruitful = False
        for child in children.values():
            files, size = files + child.files, size + child.size
            fruitful = fruitful or bool(child.candidate or child.children or child.diagnostics or child.depends)
            if child.depends:
                depends.update(pair for pair in child.depends if _is_beyond(pair[0], real))
        found = finding.candidate, tuple(finding.diagnostics), tuple(depends.items())
        return Node(entry.id, context, files, size, *found, children if fruitful else None)

    def _count(self, files: int, size: int) -> None:
        self._files.add(files)
        self._size.add(size)

    def _read(
        self, real: str, entry: Entry, position: str, context: Context, previous: Node | None, children: dict[str, Node]
    ) -> Finding:
        if entry.kind == FOLDER:
            return self._folder(real, entry, position, context, previous, children)
        if self._is_command(position, context) and entry.kind in (*FILES, LINK):
            return self._reader.command(real, entry, position, context.skipped_by)
        try:
            if entry.kind != LINK:
                raise refusal(entry.kind)
            return self._link(real, position, context, previous, children)
        except FileError as error:
            # Nobody can tell whether a skill would have been here.
            quiet = context.skipped_by or entry.ignored or self.scope.excludes(position)
            return Finding(None, [] if quiet else [replace(report(error, position), severity="warning")])

    def _folder(
        self, real: str, entry: Entry, position: str, context: Context, previous: Node | None, children: dict[str, Node]
    ) -> Finding:
        finding = Finding(None, [])
        filename = self.scope.document_name(entry) if self._reading.only != "commands" else None
        if filename and (self._names is None or position in self._names.skills or position in self._names.copies):
            finding = self._reader.skill(self.scope, real, entry, position, filename, context.skipped_by)
        name = posixpath.basename(position).lower()
        inner = context._replace(in_skill=True, in_commands=False) if filename else context
        if name in SKIPPED_FOLDERS and not context.skipped_by and self._names is None:
            inner = inner._replace(skipped_by=name)
        listing = self._tree.children(entry)
        declares = inner.in_commands and any(child.lower() == DECLARED for child in listing)
        earlier = (previous.children if previous else None) or {}
        for name, child in listing.items():
            below = inner
            if child.kind in (FOLDER, LINK) and name.lower() == "commands" and (filename or not inner.in_skill):
                below = inner._replace(in_commands=True)
            elif declares and name.lower() != DECLARED and position and name_of(position) != "commands":
                below = inner._replace(in_commands=False)  # A command's own folder holds only that command.
            path = f"{position}/{name}" if position else name
            if child.kind == FOLDER or self._may_yield(child, path, below):
                children[name] = self._visit(f"{real}/{name}" if real else name, child, path, below, earlier.get(name))
        return finding

    def _may_yield(self, entry: Entry, position: str, context: Context) -> bool:
        if entry.kind in FILES or context.in_skill:  # A skill answers for the links in it.
            return self._is_command(position, context) and not entry.ignored
        return entry.kind != PRIVATE

    def _is_command(self, position: str, context: Context) -> bool:
        if self._reading.only == "skills":
            return False
        if self._names is not None:
            return position in self._names.commands
        return context.in_commands and position.lower().endswith(".md") and name_of(position) != "readme.md"

    def _link(
        self, link: str, position: str, context: Context, previous: Node | None, children: dict[str, Node]
    ) -> Finding:
        tree, scope = self._tree, self.scope
        wants_skills = self._reading.only != "commands"
        try:
            real, entry = tree.resolve(link)
        except FileError as error:
            if error.code != "link-outside" or not wants_skills or not (other := tree.outside(link, DOCUMENT)):
                raise
            own = Scope(other, Reading())
            if not (filename := own.document_name(other.root)):
                raise
            return self._reader.skill(own, "", other.root, position, filename, context.skipped_by)
        if entry.kind != FOLDER:
            return Finding(None, [])
        inside = scope.position(real)
        if wants_skills and (filename := scope.skill_at(real, entry)):
            if scope.excludes(join(position, filename)) or (inside is None and scope.excludes(join(real, filename))):
                return Finding(None, [Diagnostic("excluded", "info", position, "left out by `include` or `exclude`")])
            tree.listing(real, entry)
            tree.prefetch(entry)
            return self._reader.skill(scope, real, entry, inside or position, filename, context.skipped_by)
        if inside is None and not any(within(real, root) for root in self._reading.link_roots):
            raise leaves_path()
        # What lies in the served part is found at its own place, unless only the link says that it holds commands.
        if context.linked or within(link, real) or (inside is not None and not context.in_commands):
            return Finding(None, [])
        scope.check_reachable(real)
        tree.listing(real, entry)
        tree.prefetch(entry)
        return self._folder(real, entry, position, context._replace(linked=True), previous, children)


def name_of(position: str) -> str:
    return position.rpartition("/")[2].lower()


def _is_beyond(lookup: Lookup, real: str) -> bool:
    return lookup.what == "outside" or not within(lookup.path, real)


def _keep_previous(previous: Node | None, position: str, file: str) -> Finding:
    message = f"{posixpath.basename(file)} is still being written, so this stays as it was"
    notice = Diagnostic(BUSY, "warning", position, message, "Close the file, or list it in .gitignore.")
    earlier = [found for found in previous.diagnostics if found.code != BUSY] if previous else []
    return Finding(previous.candidate if previous else None, [*earlier, notice])
