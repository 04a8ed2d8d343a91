"""`skillpack.lock`: which revision each pinned source stays at."""

import json
import os
import re
from typing import Any, NamedTuple

from skillpack.errors import UsageError
from skillpack.settings.files import read_text, write_text
from skillpack.settings.model import Pin, Settings, Source

NAME = "skillpack.lock"
FORMAT = 1


class Locked(NamedTuple):
    url: str
    ref: str
    path: str
    revision: str
    digest: str


def entry_for(source: Source, pin: Pin, lock_path: str) -> Locked:
    place, url = source.location, source.location.url
    if os.path.isabs(url) and url.startswith(os.path.join(os.path.dirname(lock_path), "")):
        url = os.path.relpath(url, os.path.dirname(lock_path)).replace(os.sep, "/")  # Alike on every machine.
    return Locked(url, place.ref, place.path, *pin)


def read_lock(path: str) -> dict[str, Locked]:
    if not os.path.lexists(path):
        return {}
    try:
        content = json.loads(read_text(path, "lock file"), object_pairs_hook=_each_once)
        if content["version"] != FORMAT:
            raise UsageError(f"{path} has format {content['version']!r}, and this release reads {FORMAT}. Upgrade.")
        entries = {name: Locked(**entry) for name, entry in content["sources"].items()}
        for entry in entries.values():
            if not re.fullmatch(r"([0-9a-f]{40}|sha256:[0-9a-f]{64}) \S+", f"{entry.revision} {entry.digest}"):
                raise ValueError("a revision or digest is malformed")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{path} is not a valid lock file ({error}). Restore it from version control, or delete it and pin again."
        ) from None
    return entries


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge that kept both sides must not be settled by their order."""
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"it has {repeated[0]!r} twice")
    return dict(pairs)


def write_lock(path: str, entries: dict[str, Locked]) -> None:
    content = {"version": FORMAT, "sources": {name: entry._asdict() for name, entry in sorted(entries.items())}}
    write_text(path, json.dumps(content, indent=2) + "\n")


def apply_lock(sources: list[Source], path: str) -> list[Source]:
    entries = read_lock(path)
    orphans = {name: entry for name, entry in entries.items() if name not in {source.name for source in sources}}

    def pinned(source: Source) -> Source:
        def fits(entry: Locked) -> bool:
            return entry == entry_for(source, Pin(entry.revision, entry.digest), path)

        entry = entries.get(source.name)
        if entry is None:
            # A rename must not quietly undo a rollback.
            former = next((name for name, orphan in orphans.items() if fits(orphan)), None)
            problem = f"{NAME} pins it under the name {former!r}: rename that entry, or run `skillpack unpin {former}`"
            return source._replace(problem=problem) if former else source
        if fits(entry) and source.location.kind != "folder":
            return source._replace(pin=Pin(entry.revision, entry.digest))
        return source._replace(
            problem=f"its location or ref has changed since it was pinned in {NAME}: "
            f"change it back, or run `skillpack unpin {source.name}`"
        )

    return [pinned(source) for source in sources]


def with_current_pins(settings: Settings) -> Settings:
    """The same settings, with each pin of the lock file that fits them. No source is unpinned or made to fail."""
    try:
        locked = apply_lock([source._replace(pin=None) for source in settings.sources], settings.lock_path)
    except UsageError:
        return settings
    pairs = zip(settings.sources, locked, strict=True)
    return settings._replace(sources=tuple(now if now.pin else before for before, now in pairs))
