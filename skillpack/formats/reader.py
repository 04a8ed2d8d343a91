"""Turn one skill's folder, or one command's file, into a record."""

import hashlib
import posixpath
import zlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from skillpack.formats.command import read_command
from skillpack.formats.files import Contents, Gatherer, read_bytes, report
from skillpack.formats.names import Candidate
from skillpack.formats.records import DOCUMENT, Command, Diagnostic, File, Item, Skill
from skillpack.formats.scope import Scope, leaves_path
from skillpack.formats.skill import SkillDocument
from skillpack.hashing import fingerprint
from sources.errors import FileError
from sources.tree import EXECUTABLE, LINK, Entry, join, within

_HOST_MAX_FILES, _HOST_MAX_BYTES = 512, 16 << 20


class Sink(Protocol):
    def keep(self, record: Skill | Command) -> None: ...

    def keep_bytes(self, data: bytes) -> bytes:
        """Keep bytes that are in no tree, and return their key."""


class Finding(NamedTuple):
    candidate: Candidate | None
    diagnostics: list[Diagnostic]
    files: int = 0
    size: int = 0


class Reader:
    def __init__(self, scope: Scope, sink: Sink) -> None:
        self._scope, self._sink = scope, sink
        self._contents: Contents = {}

    def skill(self, own: Scope, real: str, folder: Entry, position: str, filename: str, skipped_by: str) -> Finding:
        path = join(position, filename)
        return self._guarded(path, skipped_by, lambda: self._skill(own, real, folder, position, filename, skipped_by))

    def command(self, real: str, entry: Entry, position: str, skipped_by: str, *, plain: bool) -> Finding:
        return self._guarded(position, skipped_by, lambda: self._command(real, entry, position, skipped_by, plain))

    def _guarded(self, path: str, skipped_by: str, read: Callable[[], Finding]) -> Finding:
        """One bad file never costs another, and one that nobody asked for is no error."""
        if skipped_by and not self._scope.reading.include:
            return self._left_out("", path, skipped_by) or read()
        try:
            return read()
        except FileError as error:
            guessed_name = posixpath.basename(posixpath.dirname(path))
            return self._left_out(guessed_name, path, skipped_by) or Finding(None, [report(error, path)])

    def _left_out(self, name: str, path: str, skipped_by: str) -> Finding | None:
        if skipped_by and not self._scope.includes(name, path):
            message, fix = f"skipped, because it is under {skipped_by}/", "Name it in `include` to serve it."
            return Finding(None, [Diagnostic("skipped-folder", "info", path, message, fix)])
        if not self._scope.selects(name, path):
            return Finding(None, [Diagnostic("excluded", "info", path, "left out by `include` or `exclude`")])
        return None

    def _refused(self, path: str, diagnostics: list[Diagnostic]) -> Finding | None:
        if not self._scope.reading.strict or all(found.severity == "info" for found in diagnostics):
            return None
        message, fix = "skipped, because it breaks the specification", "Mend its warnings, or use --mode tolerant."
        return Finding(None, [*diagnostics, Diagnostic("strict-skipped", "warning", path, message, fix)])

    def _skill(self, own: Scope, real: str, folder: Entry, position: str, filename: str, skipped_by: str) -> Finding:
        entry, data, parsed = self._document(own, real, folder, position, filename)
        document = parsed.document
        if filename != DOCUMENT:
            document.note("filename-case", f"{filename} is served as {DOCUMENT}", f"Rename it to {DOCUMENT}.")
        refusal = self._left_out(parsed.name, document.path, skipped_by)
        if refusal := refusal or self._refused(document.path, document.diagnostics):
            return refusal
        gatherer = Gatherer(self._scope, own, real, position, self._contents)
        gatherer.gather(folder, filename, entry, data)
        key = self._sink.keep_bytes(parsed.data) if document.repaired else entry.id
        main = File(DOCUMENT, key, hashlib.sha256(parsed.data).digest(), len(parsed.data), entry.kind == EXECUTABLE)
        files = (main, *(file for _, file in sorted(gatherer.files.items())))
        linked = tuple(file for _, file in sorted(gatherer.linked.items()))
        content = [(file.path, file.sha256, file.executable) for file in files + linked]
        version = fingerprint(content, gatherer.plugin_root)[:16]
        description = document.fields["description"].strip()
        self._sink.keep(
            Skill(
                parsed.name,
                description,
                version,
                document.fields,
                parsed.body_start,
                files,
                linked,
                gatherer.plugin_root,
            )
        )
        size = sum(file.size for file in files)
        if len(files) > _HOST_MAX_FILES or size > _HOST_MAX_BYTES:
            message = f"{len(files):,} files and {size:,} bytes: the Skills extension allows only 512 and 16 MiB"
            document.note("skill-too-large", message, "Split it, to have it listed there.", severity="info")
        listing = zlib.crc32(f"{description}\0{document.text('argument-hint')}".encode()) if parsed.manual else 0
        item = Item(parsed.name, position, version, listing, manual=parsed.manual)
        layers = [main.sha256[:8]]
        if len(files) > 1:
            layers.append(bytes.fromhex(fingerprint(content[: len(files)])[:16]))
        if linked:
            layers.append(bytes.fromhex(version))
        candidate = Candidate(item, tuple(layers))
        size += sum(file.size for file in linked)
        return Finding(candidate, document.diagnostics + gatherer.diagnostics, len(content), size)

    def _document(
        self, own: Scope, real: str, folder: Entry, position: str, filename: str
    ) -> tuple[Entry, bytes, SkillDocument]:
        entry = own.tree.children(folder)[filename]
        target = join(real, filename)
        if entry.kind == LINK:
            target, entry = own.tree.resolve(target)
            own.check_reachable(target, real)
            self._scope.check_alias(target, real, position)
        data = read_bytes(own.tree, entry)
        parsed = self._scope.read_skill(position, filename, data)
        # Frontmatter shows that the target is a skill's document, and not any file that the link's author covets.
        is_document = parsed.document.present and {"name", "description"} & parsed.document.as_typed.keys()
        if not is_document and not any(within(target, root) for root in (real, own.tree.base, *own.reading.link_roots)):
            raise leaves_path()
        return entry, data, parsed

    def _command(self, real: str, entry: Entry, position: str, skipped_by: str, plain: bool) -> Finding:
        tree = self._scope.tree
        if entry.kind == LINK:
            _, entry = self._scope.follow(real)
        data = read_bytes(tree, entry)
        file = File(position, entry.id, hashlib.sha256(data).digest(), len(data))
        command, diagnostics = read_command(file, data, self._scope.reading.root_name, tree.limits, plain=plain)
        if refusal := self._left_out(command.name, position, skipped_by):
            return refusal
        self._sink.keep(replace(command, file=replace(file, path=f"{command.name}.md")))
        listing = zlib.crc32(repr((command.description, command.arguments)).encode())
        item = Item(command.name, position, command.version, listing)
        return Finding(Candidate(item, (bytes.fromhex(command.version),), is_command=True), diagnostics, 1, len(data))
