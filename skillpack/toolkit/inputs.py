"""Documents from a snapshot, from single files, and from folders of loose ones."""

import os
import posixpath
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillpack.formats import frontmatter
from skillpack.formats.patterns import Patterns
from skillpack.formats.reading import Reading, is_skipped
from skillpack.formats.records import DOCUMENT, Diagnostic
from skillpack.formats.skill import read_skill
from skillpack.formats.slugs import unused
from skillpack.snapshots.view import Held, View
from skillpack.toolkit.documents import Declaration
from sources import ignore
from sources.errors import FileError
from sources.limits import Limits

SUFFIXES = (".md", ".markdown")
BUILD_RECORD = ".skillpack-build.json"
_UNLIMITED = Limits(frontmatter_size=sys.maxsize, frontmatter_depth=sys.maxsize)
_PAPERWORK = ("readme", "license", "changelog", "contributing", "code_of_conduct", "security", "agents", "claude")


def from_held(held: Held, diagnostics: Sequence[Diagnostic] = ()) -> Declaration:
    skill = held.skill()
    data = held.read(skill.files[0])
    header, body = data[: skill.body_start], data[skill.body_start :].decode()
    fields = _with_typed_version(skill.frontmatter, data)
    path = posixpath.join(held.item.path, DOCUMENT)
    return Declaration(held.name, path, fields, body, header.count(b"\n") + 1, list(diagnostics))


def _with_typed_version(fields: dict[str, Any], data: bytes) -> dict[str, Any]:
    """1.10 is not 1.1, at the top or under `metadata`."""

    def as_typed() -> dict[str, Any]:  # The file has passed its source's limits already.
        return frontmatter.read("", data, _UNLIMITED, keep_digits=True).fields

    if type(fields.get("version")) in (int, float):
        fields = fields | {"version": str(as_typed()["version"])}
    if isinstance(inner := fields.get("metadata"), dict) and type(inner.get("version")) in (int, float):
        fields = fields | {"metadata": inner | {"version": str(as_typed()["metadata"]["version"])}}
    return fields


def from_view(view: View) -> Iterator[Declaration]:
    """Every skill, and every SKILL.md that could not be read."""
    found: dict[tuple[str, str], list[Diagnostic]] = defaultdict(list)
    for part in view.parts:
        for one in part.catalog.diagnostics():
            if posixpath.basename(one.path).lower() == DOCUMENT.lower():
                found[part.source, posixpath.dirname(one.path)].append(one)
    for held in view.skills.values():
        yield from_held(held, found.pop((held.part.source, held.item.path), []))
    for (_, folder), diagnostics in found.items():
        if any(one.severity == "error" for one in diagnostics):
            yield Declaration(posixpath.basename(folder), diagnostics[0].path, diagnostics=diagnostics)


def from_file(file: str, shown: str, limits: Limits) -> Declaration:
    path = Path(file).absolute()
    stem = path.parent.name if path.name.lower() == DOCUMENT.lower() else path.stem
    try:
        if path.stat().st_size > limits.file_size:
            raise FileError("file-too-large", "the file is past the file_size limit", "Shorten it.")
        data = path.read_bytes()
        typed = frontmatter.read(shown, data, limits).text("name")
        document = read_skill(shown, data, typed or stem, limits, at_root=True, strict=False).document
    except OSError as error:
        fault = Diagnostic("file-unreadable", "error", shown, f"cannot read it ({error.strerror})", "Check its path.")
        return Declaration(stem, shown, diagnostics=[fault])
    except FileError as error:
        return Declaration(stem, shown, diagnostics=[Diagnostic(error.code, "error", shown, str(error), error.fix)])
    fields = _with_typed_version(document.fields, data)
    first_line = data.count(b"\n") - document.body.count("\n") + 1
    return Declaration(fields["name"], shown, fields, document.body, first_line, document.diagnostics)


def from_folder(top: str, reading: Reading, limits: Limits, *, beside_skills: bool) -> Iterator[Declaration]:
    """Loose documents. Beside skill folders, most Markdown is something else, so only named files at the top count."""
    top = os.path.realpath(top)
    paths = list(_markdown(top, deep=not beside_skills))
    documents = {path for path in paths if posixpath.basename(path).lower() == DOCUMENT.lower()}
    beside_skills = beside_skills or not all(map(is_skipped, documents))  # They may all be excluded, or broken.
    included, excluded = Patterns(reading.include), Patterns(reading.exclude)
    for path in paths:
        if path not in documents and not (beside_skills and "/" in path):
            found = from_file(os.path.join(top, path), path, limits)
            unnamed = any(one.code in ("no-frontmatter", "missing-name") for one in found.diagnostics)
            is_other = unnamed and (beside_skills or Path(path).stem.lower() in _PAPERWORK)
            wanted = included.cover(found.name, path) if reading.include else not is_skipped(path)
            if wanted and not is_other and not excluded.cover(found.name, path):
                yield found


def _markdown(top: str, *, deep: bool) -> Iterator[str]:
    """Paths from `top`. Of a skill's folder, only its document; nothing that is hidden, git-ignored or built."""
    rules: dict[str, ignore.Rules] = {}
    for folder, folders, files in os.walk(top):
        try:
            own = (rules.pop(folder) if folder != top else ignore.inherited(top)) + ignore.read(folder)
        except OSError:  # What must stay out is unknown.
            own, files = (), [BUILD_RECORD]
        document = [name for name in files if name.lower() == DOCUMENT.lower()]
        if document or BUILD_RECORD in files:
            folders[:], files = [], document
        folders[:] = sorted(name for name in folders if deep and _counts(own, Path(folder, name)))
        rules |= {os.path.join(folder, name): own for name in folders}
        for path in (Path(folder, name) for name in sorted(files) if name.lower().endswith(SUFFIXES)):
            if _counts(own, path) and path.is_file() and path.resolve().is_relative_to(top):
                yield path.relative_to(top).as_posix()


def _counts(rules: ignore.Rules, path: Path) -> bool:
    is_hidden = path.name.startswith(".") or path.name == "node_modules"
    return not is_hidden and not ignore.ignores(rules, str(path), is_folder=path.is_dir())


def name_apart(declarations: Sequence[Declaration]) -> None:
    """Loose files, unlike a snapshot's skills, may share a name."""
    taken, seen = {one.name for one in declarations}, set()
    for one in (one for one in declarations if one.fields):
        if one.name in seen:
            wanted, one.name = one.name, unused(one.name, taken.__contains__)
            taken.add(one.name)
            one.note("name-shadowed", f"another document is named {wanted}, so this is {one.name}", "Rename one.", 1)
        seen.add(one.name)
