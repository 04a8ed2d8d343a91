"""What follows a sync once its result is being served: index it, and give back the space that nobody needs."""

import os
import re
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from filelock import Timeout

from skillpack.formats.records import Command, Skill
from skillpack.snapshots import directories
from skillpack.snapshots.catalog import Catalog, Manifest
from skillpack.snapshots.history import UNUSED_SECONDS, History
from skillpack.snapshots.jobs import Job
from skillpack.snapshots.ledger import Ledger
from skillpack.snapshots.search.index import Document, prune_index, update_index
from skillpack.snapshots.store import Store, locked, record_key, stand_in_id
from sources.adapter import Revision
from sources.objects import reachable

_ALWAYS_SWEEP_BELOW = 4 << 20
_LOCK_SECONDS = 1  # Behind a longer fetch or build, the sweep is left for the next time.
_GROWTH = 1.25
_ABANDONED_SECONDS = 86400
_TRIGGERS = re.compile(r"^#+[ \t]*Triggers?\b.*\n((?:(?!#).*\n?)*)", re.IGNORECASE | re.MULTILINE)


def tidy(job: Job, store: Store) -> None:
    catalog = Catalog(store, job.tidy)
    if store.has(bytes.fromhex(catalog.key)):
        if job.indexes:
            with locked(store.folder, "index"):
                versions = [item.version for item in catalog.manifest.skills]
                update_index(store.database, versions, partial(_document, catalog))
        collect(job, store)


def _document(catalog: Catalog, version: str) -> Document:
    skill = catalog.skill(version)
    body = catalog.read(skill.files[0])[skill.body_start :].decode()
    triggers = _TRIGGERS.search(body) if "rigger" in body or "RIGGER" in body else None
    metadata = skill.frontmatter.get("metadata")
    places = skill.frontmatter, metadata if isinstance(metadata, dict) else {}
    keywords = [str(place[key]) for place in places for key in ("tags", "keywords", "triggers") if place.get(key)]
    return Document(skill.name, skill.description, " ".join([*keywords, triggers[1] if triggers else ""]), body)


def collect(job: Job, store: Store, *, after_failure: bool = False) -> None:
    """A sweep reads everything that is live, so a large store gets one only once it has grown by a share."""
    size, swept = store.size(), store.note("swept", int)
    with closing(ledger := Ledger(job.cache_dir, "")), suppress(Timeout):
        if swept is None and not after_failure:  # All of a first sync is live.
            store.write_notes({"swept": size})
        elif size <= _ALWAYS_SWEEP_BELOW or size >= (swept or 0) * _GROWTH:
            _sweep(store, ledger, job.tidy)
            store.write_notes({"swept": store.size()})
        _remove_abandoned_stores(ledger)
    store.database.shrink()


def _sweep(store: Store, ledger: Ledger, current: str) -> None:
    with ExitStack() as locks:
        for activity in ("index", "fetch", "build"):
            locks.enter_context(locked(store.folder, activity, timeout=_LOCK_SECONDS))
        served, versions = History(ledger).needed(store.name)
        catalogs, revisions = {current, *(one.catalog for one in served)}, {one.revision for one in served}
        revisions.update(stand_in_id(one.revision, one.pin) for one in served)
        for revision, catalog in _sweep_notes(store, revisions, catalogs):
            revisions.add(revision)
            catalogs.add(catalog)
        live = _mark(store, revisions, catalogs, versions)
        with store.database.transaction() as connection:
            dead = [row for row in connection.execute("SELECT key FROM objects") if row[0] not in live]
            connection.executemany("DELETE FROM objects WHERE key = ?", dead)
        prune_index(store.database, versions)
        directories.remove_others(store.folder, versions)


def _sweep_notes(store: Store, revisions: set[str], catalogs: set[str]) -> list[tuple[str, str]]:
    """Delete the notes about what is going. Returns what the latest fetches and builds, which stay, refer to."""
    notes = store.database.query("SELECT name, revision, catalog, written_at FROM notes WHERE name != 'swept'")
    since = time.time() - UNUSED_SECONDS
    latest = [(note[1], note[2]) for note in notes if note[0].startswith(("head ", "memo ")) and note[3] > since]
    revisions, catalogs = revisions | {pair[0] for pair in latest}, catalogs | {pair[1] for pair in latest} | {""}
    with store.database.transaction() as connection:
        dead = [note[:1] for note in notes if note[1] not in revisions or note[2] not in catalogs]
        connection.executemany("DELETE FROM notes WHERE name = ?", dead)
    return latest


def _mark(store: Store, revisions: set[str], catalogs: set[str], versions: set[str]) -> set[bytes]:
    """The keys of all live objects. Adds the catalogs' skills to `versions`."""
    live: set[bytes] = set()
    for name in revisions:
        if revision := store.note(f"revision {name}", Revision):
            for key in (revision.root, *(key for _, key in revision.parts)):
                reachable(store, key, live)
    commands: set[str] = set()
    for key in map(bytes.fromhex, catalogs):
        if store.has(key):
            manifest = store.load(key, Manifest)
            live.update((key, manifest.diagnostics))
            versions.update(item.version for item in manifest.skills + manifest.copies)
            commands.update(item.version for item in manifest.commands)
    for key in filter(store.has, map(record_key, versions)):
        skill = store.load(key, Skill)
        live.update((key, *(file.key for file in skill.files + skill.linked)))
    for key in map(record_key, commands):
        live.update((key, store.load(key, Command).file.key))
    return live


def _remove_abandoned_stores(ledger: Ledger) -> None:
    needed = History(ledger).stores()
    for entry in os.scandir(ledger.root):
        with suppress(OSError):
            if entry.is_dir() and entry.name not in needed:
                touched = max([entry.stat().st_mtime, *(file.stat().st_mtime for file in os.scandir(entry))])
                if touched < time.time() - _ABANDONED_SECONDS:
                    directories.remove(entry.path)
