"""Documents from a snapshot, from single files, and from folders of loose ones."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillpack.formats import frontmatter
from skillpack.formats.records import DOCUMENT, Diagnostic
from skillpack.formats.skill import read_skill
from skillpack.formats.slugs import unused
from skillpack.snapshots.view import Held, View
from skillpack.toolkit.documents import Declaration
from sources.errors import FileError
from sources.limits import Limits

SUFFIXES = (".md", ".markdown")
BUILD_RECORD = ".skillpack-build.json"
_PAPERWORK = ("readme", "license", "changelog", "contributing", "code_of_conduct", "security", "agents", "claude")


def from_held(held: Held, diagnostics: Sequence[Diagnostic] = ()) -> Declaration:
    skill = held.skill()
    data = held.read(skill.files[0])
    header, body = data[: skill.body_start], data[skill.body_start :].decode()
    fields = dict(skill.frontmatter)
    if isinstance(fields.get("version"), float):  # 1.10 is not 1.1.
        fields["version"] = frontmatter.read(DOCUMENT, header, Limits()).text("version")
    path = posixpath.join(held.item.path, DOCUMENT)
    return Declaration(held.name, path, fields, body, header.count(b"\n") + 1, list(diagnostics))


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
    fields = document.fields | ({"version": version} if (version := document.text("version")) else {})
    first_line = data.count(b"\n") - document.body.count("\n") + 1
    return Declaration(fields["name"], shown, fields, document.body, first_line, document.diagnostics)


def from_folder(top: str, limits: Limits, *, beside_skills: bool) -> Iterator[Declaration]:
    """Loose documents. Beside skill folders, most Markdown is something else, so only named files at the top count."""
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        if BUILD_RECORD in files or DOCUMENT.lower() in map(str.lower, files):
            folders.clear()
            continue
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            if (
                path.suffix.lower() in SUFFIXES
                and path.is_file()
                and path.resolve().is_relative_to(Path(top).resolve())
            ):
                found = from_file(str(path), path.relative_to(top).as_posix(), limits)
                unnamed = any(one.code in ("no-frontmatter", "missing-name") for one in found.diagnostics)
                if not (unnamed and (beside_skills or path.stem.lower() in _PAPERWORK)):
                    yield found
        if beside_skills:
            return


def name_apart(declarations: Sequence[Declaration]) -> None:
    """Loose files, unlike a snapshot's skills, may share a name."""
    taken, seen = {one.name for one in declarations}, set()
    for one in (one for one in declarations if one.fields):
        if one.name in seen:
            wanted, one.name = one.name, unused(one.name, taken.__contains__)
            taken.add(one.name)
            one.note("name-shadowed", f"another document is named {wanted}, so this is {one.name}", "Rename one.", 1)
        seen.add(one.name)
