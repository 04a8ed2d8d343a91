"""`doctor`: what an author runs in a skills repo's CI."""

import os
from collections import Counter
from typing import Any

from msgspec.structs import asdict

from skillpack.cli import output
from skillpack.cli.once import reading, synced
from skillpack.cli.options import Flags
from skillpack.cli.wiring import settings_for
from skillpack.formats.records import Diagnostic
from skillpack.snapshots import diagnosis
from skillpack.snapshots.view import Snapshot
from sources.location import Location

_ANNOTATION_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}


def doctor(words: list[str], flags: Flags) -> int:
    settings = settings_for(words, flags)
    # It looks at a revision that a gate would refuse, so it must leave no trace in what a server serves.
    ungated = tuple(source._replace(gate=False) for source in settings.sources)
    with synced(settings._replace(key=f"doctor {settings.key}", sources=ungated), flags) as library:
        found = reading(library, lambda: _examine(library.snapshot))
    form = "json" if flags.get("json") else flags.get("format", "text")
    {"json": output.say_json, "github": _say_annotations, "text": _say_text}[form](found)
    failing = ("error", "warning") if settings.mode == "strict" else ("error",)
    return int(any(one["severity"] in failing for one in found["diagnostics"]))


def _examine(snapshot: Snapshot) -> dict[str, Any]:
    places = {standing.name: standing.source.location for standing in snapshot.standings}
    failed = [(one.name, Diagnostic("sync-failed", "error", ".", one.error)) for one in snapshot.standings if one.error]
    view = snapshot.view()
    return {
        "diagnostics": [
            asdict(found) | {"source": source, "file": _file(places[source], found.path)}
            for source, found in [*failed, *diagnosis.diagnostics(view)]
        ],
        "skills": [
            {"name": name, "source": held.part.source, "path": held.item.path, "tokens": diagnosis.cost(held)._asdict()}
            for name, held in view.skills.items()
        ],
    }


def _file(place: Location, path: str) -> str:
    """A path that an editor or a forge can open: from here for a folder, and from the repo's top otherwise."""
    file = os.path.join(place.address if place.kind == "folder" else "", place.path, path)
    return os.path.normpath(file).removeprefix(os.path.join(os.getcwd(), "")).replace(os.sep, "/")


def _say_text(found: dict[str, Any]) -> None:
    if found["skills"]:
        rows = [(skill["name"], *skill["tokens"].values()) for skill in found["skills"]]
        output.say_table(("skill", "tokens listed", "tokens activated"), rows)
        output.say("")
    has_several = len({one["source"] for one in (*found["skills"], *found["diagnostics"])}) > 1
    for one in found["diagnostics"]:
        place = one["source"] if one["path"] == "." else f"{one['file']}:{one['line']}"
        origin = f" in {one['source']}" if has_several and one["path"] != "." else ""
        output.say_note(f"{place}: {one['severity']}: {one['message']} [{one['code']}{origin}]", mark=one["severity"])
        if one["fix"]:
            output.say_note(f"    fix: {one['fix']}")
    output.say(_summary(found))


def _say_annotations(found: dict[str, Any]) -> None:
    def escape(text: str, characters: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{characters}" else c for c in text)

    for one in found["diagnostics"]:
        where = f"file={escape(one['file'], ':,')},line={one['line']},title={one['code']}"
        output.say(f"::{_ANNOTATION_LEVELS[one['severity']]} {where}::{escape(one['message'] + '. ' + one['fix'])}")
    output.say(_summary(found))


def _summary(found: dict[str, Any]) -> str:
    counts = Counter(one["severity"] for one in found["diagnostics"])
    return f"skills: {len(found['skills'])}, errors: {counts['error']}, warnings: {counts['warning']}"
