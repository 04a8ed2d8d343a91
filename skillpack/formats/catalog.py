"""All that one tree yields, named and in order."""

import posixpath
import re
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from skillpack.formats.names import Candidate, settle
from skillpack.formats.reader import Sink
from skillpack.formats.reading import Reading
from skillpack.formats.records import NAMES_FILE, Diagnostic, Item, Names, Record
from skillpack.formats.scan import Node, Scanner
from skillpack.formats.scope import Scope
from skillpack.hashing import fingerprint
from sources.errors import FileError, SourceError
from sources.tree import FILES, Tree


class Memo(Record):
    """What one walk leaves for the next. The result never depends on it."""

    root: Node
    sizes: dict[bytes, tuple[int, int]]
    frame: str
    """What every node depends on."""

    def holds_for(self, tree: Tree) -> bool:
        return self.root.holds_for(tree, tree.base_entry)


class Yield(NamedTuple):
    skills: list[Item]
    commands: list[Item]
    copies: list[Item]
    diagnostics: list[Diagnostic]
    digest: str
    memo: Memo


def read_tree(tree: Tree, reading: Reading, sink: Sink, memo: Memo | None = None) -> Yield:
    sizes = tree.measure(tree.base_entry, memo.sizes if memo else {})
    names = _read_names(tree)
    frame = fingerprint(tree.base, names)
    scanner = Scanner(tree, reading, sink, names)
    root = scanner.scan(memo.root if memo and memo.frame == frame else None)
    nodes = list(root.flatten())
    diagnostics = [found for node in nodes for found in node.diagnostics]
    candidates = [node.candidate for node in nodes if node.candidate]
    skills, copies = _name(
        [found for found in candidates if not found.is_command],
        names.skills if names else None,
        scanner.scope,
        diagnostics,
    )
    commands, _ = _name(
        [found for found in candidates if found.is_command],
        names.commands if names else None,
        scanner.scope,
        diagnostics,
    )
    if not skills and not commands:
        fix = "Check the source's path, and that each skill is a folder with a SKILL.md."
        diagnostics.append(Diagnostic("no-skills", "warning", ".", "the source has no skills and no commands", fix))
    distinct = {(found.path, found.line, found.code, found.message): found for found in diagnostics}
    diagnostics = [distinct[key] for key in sorted(distinct)]
    return Yield(skills, commands, copies, diagnostics, _digest(skills + commands), Memo(root, sizes, frame))


def _read_names(tree: Tree) -> Names | None:
    entry = tree.children(tree.base_entry).get(NAMES_FILE)
    if entry is None or entry.kind not in FILES:
        return None
    try:
        names = msgspec.json.decode(tree.read(entry), type=Names)
        for path, root in names.plugin_roots.items():
            if not re.fullmatch(r"\.|\.\.(/\.\.)*", root) or root.count("..") > path.count("/") + bool(path):
                raise ValueError(f"the plugin root of {path!r} is not a folder above it")
        return names
    except (ValueError, msgspec.DecodeError, FileError) as error:
        raise SourceError(f"{NAMES_FILE} is not valid ({error}): correct or delete it") from None


def _name(
    candidates: list[Candidate], given: dict[str, str] | None, scope: Scope, diagnostics: list[Diagnostic]
) -> tuple[list[Item], list[Item]]:
    if given is None:
        items, copies = settle(candidates, diagnostics)
    else:
        items = _as_given((one for one in candidates if one.item.path in given), given)
        copies = [one.item for one in candidates if one.item.path not in given]
    if scope.reading.exclude:
        # Scope knows the qualifiers that come from a folder. These are the others.
        gone = {item.path for item in items if item.displaced and scope.excludes(item.served_name)}
        diagnostics += [Diagnostic("excluded", "info", path, "left out by `include` or `exclude`") for path in gone]
        items = [item for item in items if item.path not in gone]
    return sorted(items, key=attrgetter("name", "displaced", "qualifier")), sorted(copies, key=attrgetter("path"))


def _as_given(candidates: Iterable[Candidate], given: dict[str, str]) -> list[Item]:
    items: dict[str, Item] = {}
    for candidate in candidates:
        qualifier = given.get(candidate.item.path, "").rpartition("/")[0]
        item = replace(candidate.item, qualifier=qualifier, displaced=bool(qualifier))
        if not re.fullmatch(r"[\w.-]*", qualifier, re.ASCII) or items.setdefault(item.served_name, item) is not item:
            raise SourceError(f"{NAMES_FILE} gives {item.path} an invalid or repeated name: correct or delete it")
    return list(items.values())


def _digest(items: list[Item]) -> str:
    """Covers names, places and content, but not the folders that wrap all of it."""
    wrapping = posixpath.commonprefix([item.path for item in items]).rfind("/") + 1 if len(items) > 1 else None
    rows = (f"{item.served_name} {item.version} {'' if wrapping is None else item.path[wrapping:]}" for item in items)
    return fingerprint("\n".join(rows))
