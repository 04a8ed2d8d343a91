"""Where each file of a view lies in its download, so that reading the download gives the same view."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from skillpack.formats.records import DOCUMENT, NAMES_FILE, File, Names
from skillpack.snapshots.view import Held, Part, View

_WRAPPING = "skillpack"


class Member(NamedTuple):
    path: str
    data: bytes
    executable: bool = False


def of_skill(held: Held) -> Iterator[Member]:
    return (Member(file.path, held.read(file), file.executable) for file in held.skill().files)


def of_view(view: View) -> Iterator[Member]:
    """Each source has a folder, in which every file keeps its position: that is what links go by."""
    names = Names({}, {})
    for part in view.parts:
        for path, file in _files(view, part, names):
            yield Member(f"{_WRAPPING}/{path}", part.catalog.read(file), file.executable)
    yield Member(f"{_WRAPPING}/{NAMES_FILE}", msgspec.json.encode(names, order="sorted"))


def _files(view: View, part: Part, names: Names) -> Iterator[tuple[str, File]]:
    """One source's files, each once. Fills in `names` on the way."""
    skills = [(names.skills, held) for held in view.skills.values() if held.part == part]
    skills += [(names.copies, Held(item.name, item, part)) for item in part.catalog.manifest.copies]
    commands = [held for held in view.commands.values() if held.part == part]
    # What stands at a source's very top may take its name from the folder around it.
    at_top = (
        held for held in (*(held for _, held in skills), *commands) if held.item.path.lower() in ("", "command.md")
    )
    top = next((f"{part.source}/{held.item.name}" for held in at_top), part.source)
    written: set[str] = set()
    documents: dict[str, File] = {}
    as_typed: set[str] = set()
    for listed, held in skills:
        skill, folder = held.skill(), posixpath.normpath(f"{top}/{held.item.path}")
        listed[folder], documents[folder] = held.name, skill.files[0]
        if skill.plugin_root != ".":
            names.plugin_roots[folder] = skill.plugin_root
        for file in skill.files[1:] + skill.linked:
            path = posixpath.normpath(f"{folder}/{file.path}")
            if file.path.lower().endswith("/" + DOCUMENT.lower()):
                as_typed.add(posixpath.dirname(path))
            if path not in written:
                written.add(path)
                yield path, file
    # A skill may hold another's document as it was typed. That stays, and its reader repairs it as we did.
    yield from ((f"{folder}/{DOCUMENT}", file) for folder, file in documents.items() if folder not in as_typed)
    for held in commands:
        names.commands[path := f"{top}/{held.item.path}"] = held.name
        if path not in written:
            yield path, held.command().file
