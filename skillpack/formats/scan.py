"""Walk a tree for skills and commands. Parts that have not changed since the last walk are not read again."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from skillpack.formats import frontmatter
from skillpack.formats.command import DECLARED
from skillpack.formats.files import ignored_by_git, read_bytes, report
from skillpack.formats.names import Candidate
from skillpack.formats.reader import Finding, Reader, Sink
from skillpack.formats.reading import SKIPPED_FOLDERS, Reading, is_skipped
from skillpack.formats.records import BUSY, DOCUMENT, Diagnostic, Names, Record
from skillpack.formats.scope import Scope, leaves_path, refusal
from sources.errors import BusyError, FileError
from sources.limits import Meter
from sources.tree import FILES, FOLDER, LINK, PRIVATE, Entry, Lookup, Tree, join, link_loop, within

_NEVER_HOLDS = (Lookup("outside", "", "\0"), b"never")


class Context(NamedTuple):
    """What a folder inherits from those above it."""

    skipped_by: str = ""
    in_skill: bool = False
    in_commands: bool = False
    linked: str = ""
    """The real folder that a link has led to."""
    declared: bool = False
    """Of a file: it is its folder's COMMAND.md."""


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
        return self.id == _identity(entry) and all(tree.answer(ask) == was for ask, was in self.depends)

    def flatten(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            if node.children:
                pending += node.children.values()


class Scanner:
    def __init__(self, tree: Tree, reading: Reading, sink: Sink, names: Names | None = None) -> None:
        self._tree, self._reading, self._names = tree, reading, names
        self.scope = Scope(tree, reading, names)
        self._reader = Reader(self.scope, sink)
        # Links can multiply a tree that is small by itself.
        self._files, self._size = Meter(tree.limits, "file_count"), Meter(tree.limits, "unpacked_size")

    def scan(self, previous: Node | None) -> Node:
        context = Context(in_commands=self.scope.starts_in_commands)
        return self._visit(self._tree.base, self._tree.base_entry, "", context, previous)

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
        return Node(_identity(entry), context, files, size, *found, children if fruitful else None)

    def _count(self, files: int, size: int) -> None:
        self._files.add(files)
        self._size.add(size)

    def _read(
        self, real: str, entry: Entry, position: str, context: Context, previous: Node | None, children: dict[str, Node]
    ) -> Finding:
        if entry.kind == FOLDER:
            return self._folder(real, entry, position, context, previous, children)
        if self._is_command(position, context) and entry.kind in (*FILES, LINK):
            if entry.ignored and entry.kind != LINK:
                return Finding(None, [report(ignored_by_git(), position)])
            return self._reader.command(real, entry, position, context.skipped_by, plain=not context.declared)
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
        finding, listing, own_name = Finding(None, []), self._tree.children(entry), name_of(position)
        filename, declared = self.scope.document_name(entry), None
        if filename and context.in_skill and listing[filename].ignored:
            filename = None
        if context.in_commands or self._names:
            declared = next((name for name in sorted(listing) if name.lower() == DECLARED.lower()), None)
            filename, declared = (self._marks(name, position, listing, context) for name in (filename, declared))
        if filename and self._reading.only != "commands" and self.scope.is_listed(position):
            finding = self._reader.skill(self.scope, real, entry, position, filename, context.skipped_by)
        elif DECLARED in listing and not (declared or context.in_skill or context.skipped_by or self._reading.only):
            finding = Finding(None, [] if self.scope.excludes(path := join(position, DECLARED)) else [_stray(path)])
        # Whatever else it holds, the top of --commands-dir holds commands.
        is_skill = bool(filename and (position or self._reading.only != "commands"))
        inner = context._replace(in_skill=True, in_commands=False) if is_skill else context
        # Among commands, these are names like any other.
        is_name = inner.in_commands and (declared or own_name in ("test", "tests"))
        if own_name in SKIPPED_FOLDERS and not (context.skipped_by or is_name or self._names):
            inner = inner._replace(skipped_by=own_name)
        # Deeper in a skill, a folder of that name is part of its reference, unless an agent's or a plugin's.
        holds_commands = filename or not inner.in_skill or own_name.startswith(".") or ".claude-plugin" in listing
        earlier = (previous.children if previous else None) or {}
        for name, child in listing.items():
            if child.ignored and inner.in_skill:
                continue  # The skill reports it.
            below = inner
            if child.kind in (FOLDER, LINK) and name.lower() == "commands" and holds_commands:
                below = inner._replace(in_commands=True)
            elif name == declared and child.kind != FOLDER:
                below = inner._replace(declared=True)
            elif declared and position and own_name != "commands":
                below = inner._replace(in_commands=False)  # A command's own folder holds only that command.
            path = f"{position}/{name}" if position else name
            if child.kind == FOLDER or self._may_yield(child, path, below):
                children[name] = self._visit(f"{real}/{name}" if real else name, child, path, below, earlier.get(name))
        return finding

    def _marks(self, name: str | None, position: str, listing: dict[str, Entry], context: Context) -> str | None:
        """SKILL.md and COMMAND.md say what a folder is. Among commands, `skill.md` may be just one more of them."""
        if name is None or name in (DOCUMENT, DECLARED) or listing[name].kind not in FILES:
            return name
        others = any(one.lower().endswith(".md") and one.lower() not in (name.lower(), "readme.md") for one in listing)
        if not self._is_command(join(position, name), context) or not (others or name_of(position) == "commands"):
            return name
        try:
            fields = frontmatter.read(name, read_bytes(self._tree, listing[name]), self._tree.limits).fields
        except FileError:
            return None
        named_as_file = str(fields.get("name") or name[:-3]).lower() == name[:-3].lower()
        return None if named_as_file and "arguments" not in fields else name

    def _may_yield(self, entry: Entry, position: str, context: Context) -> bool:
        if entry.kind in FILES or context.in_skill:  # A skill answers for the links in it.
            return self._is_command(position, context)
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
            if error.code != "link-outside" or not wants_skills or not (outside := scope.outside_skill(link)):
                raise
            own, document = outside
            return self._reader.skill(own, "", own.tree.root, position, document, context.skipped_by)
        if entry.kind != FOLDER:
            return Finding(None, [])
        inside = scope.position(real)
        if wants_skills and (filename := scope.skill_at(real, entry)):
            if scope.excludes(join(position, filename)) or (inside is None and scope.excludes(join(real, filename))):
                return Finding(None, [Diagnostic("excluded", "info", position, "left out by `include` or `exclude`")])
            if inside is not None and not is_skipped(inside):
                return Finding(None, [])  # It is found at its own place.
            if inside is None and within(link, real):
                raise link_loop()  # It would bring in all that `path` leaves out.
            scope.bring_in(real, entry)
            return self._reader.skill(scope, real, entry, inside or position, filename, context.skipped_by)
        if inside is None and not any(within(real, root) for root in self._reading.link_roots):
            raise leaves_path()
        # What lies in the served part is found at its own place, unless only the link says that it holds commands.
        if context.linked or within(link, real) or (inside is not None and not context.in_commands):
            return Finding(None, [])
        scope.check_reachable(real)
        scope.bring_in(real, entry)
        return self._folder(real, entry, position, context._replace(linked=real), previous, children)


def name_of(position: str) -> str:
    return position.rpartition("/")[2].lower()


def _identity(entry: Entry) -> bytes:
    """To git, a link and a file that holds its target have one id."""
    return b"%d%d%b" % (entry.kind == LINK, entry.ignored, entry.id)


def _is_beyond(lookup: Lookup, real: str) -> bool:
    return lookup.what == "outside" or not within(lookup.path, real)


def _stray(path: str) -> Diagnostic:
    message = "skipped, because it is not under a folder named commands, or is in another command's folder"
    return Diagnostic("stray-command", "info", path, message, "Move it to commands/NAME, or pass --commands-dir.")


def _keep_previous(previous: Node | None, position: str, file: str) -> Finding:
    message = f"{posixpath.basename(file)} is still being written, so this stays as it was"
    notice = Diagnostic(BUSY, "warning", position, message, "Close the file, or list it in .gitignore.")
    earlier = [found for found in previous.diagnostics if found.code != BUSY] if previous else []
    return Finding(previous.candidate if previous else None, [*earlier, notice])
