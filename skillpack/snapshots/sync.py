"""One sync of one source: obtain a revision, check it, read it, check the result. It runs in the worker."""

import hashlib
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

import sources.tree
from skillpack import __version__, formats
from skillpack.formats.catalog import Memo, read_tree
from skillpack.formats.records import BUSY, Diagnostic
from skillpack.hashing import fingerprint
from skillpack.snapshots.catalog import Manifest
from skillpack.snapshots.jobs import Job, Outcome
from skillpack.snapshots.states import Served
from skillpack.snapshots.store import Store, locked, stand_in_id
from sources.adapter import Revision
from sources.adapters import adapter_for
from sources.errors import FileError, SourceError
from sources.tree import EXECUTABLE, FILE, LINK, Tree

_HEADLINES = 5
_HEADLINE_CODES = ("no-skills", "strict-skipped")


class Head(NamedTuple):
    """The last answer that any process had from the source."""

    revision: Revision
    checked_at: float
    asked_by: str
    warning: str = ""


class Built(NamedTuple):
    served: Served
    first_error: str
    busy: bool


class Sync:
    def __init__(self, job: Job, store: Store, progress: Callable[[str], None]) -> None:
        self._job, self._store, self._progress = job, store, progress
        self._source, self._place = job.source, job.source.location
        self._is_folder = self._place.kind == "folder"
        self._adapter = adapter_for(self._place.kind)(
            self._place,
            job.source.access,
            job.limits,
            store,
            store.folder,
            progress,
            ("skills", "commands"),
            job.offline,
        )
        self._head_name = f"head {self._place.ref}"
        # Tells ways of asking apart, and is too short to help anyone guess a password.
        self._asker = fingerprint(tuple(job.source.access), self._place.address)[:4]
        self._reading = fingerprint(job.source.reading, job.limits, _rules())[:16]

    def run(self) -> Outcome:
        try:
            revision, synced_at = self._obtain()
        except SourceError as error:
            failure = Outcome(error=str(error), retry_after=error.retry_after)
            # Another configuration may have fetched this, in the same way, while the host was still there.
            if not self._job.serving and not self._wanted() and (head := self._head()) and head.asked_by == self._asker:
                fallback = self._serve(head.revision, head.checked_at)
                return failure._replace(served=fallback.served, synced_at=fallback.synced_at)
            return failure
        return self._serve(revision, synced_at)

    def _serve(self, revision: Revision, synced_at: float) -> Outcome:
        served_as = self._source.pin.revision if self._source.pin else revision.id
        shown = served_as.removeprefix("sha256:")[:12]
        try:
            pin = self._check_pin(revision)
            self._check_signature(revision)
            built = self._build(revision)
            if self._source.gate and built.first_error:
                raise SourceError(f"gate: strict found an error at {built.first_error}. Run skillpack doctor on it")
        except SourceError as error:
            return Outcome(error=f"revision {shown} was refused: {error}", refused=served_as)
        served = built.served._replace(revision=served_as, pin=pin) if pin else built.served
        warning = "" if self._wanted() else self._adapter.warning
        return Outcome(served, synced_at, busy=built.busy, watch=self._adapter.folders(), warning=warning)

    def _wanted(self) -> str:
        """The one revision that will do, if there is one."""
        if self._source.pin:
            return self._source.pin.revision
        return self._place.ref.replace("sha256=", "sha256:") if self._place.is_fixed else self._job.recall

    def _head(self) -> Head | None:
        return self._store.note(self._head_name, Head)

    def _cached(self, revision: str) -> Revision | None:
        return self._store.note(f"revision {revision}", Revision)

    def _at_hand(self, wanted: str) -> Revision | None:
        """The wanted revision, unless the host has to be asked."""
        pin = self._source.pin
        revision = self._cached(wanted) or (self._cached(stand_in_id(*pin)) if pin else None)
        if revision and not self._job.offline:
            try:
                self._check_signature(revision)
            except SourceError:  # It may have come by another ref, without this one's signed tag.
                return None
        return revision

    def _obtain(self) -> tuple[Revision, float]:
        started, wanted = time.time(), self._wanted()
        if self._is_folder:
            return self._adapter.fetch(None), started
        if wanted and (revision := self._at_hand(wanted)):
            return revision, started
        if self._job.offline and (self._place.is_remote or self._job.recall):
            if wanted or not (head := self._head()):
                raise SourceError("it is not in the cache, and skillpack is offline: sync once with the network")
            return head.revision, head.checked_at
        with locked(self._store.folder, "fetch"):
            head = self._head()
            if wanted and (revision := self._at_hand(wanted)):
                return revision, started
            # An answer that is dated after now is from before the clock was put back.
            is_recent = head and 0 < self._job.reuse_after < head.checked_at <= time.time()
            if not wanted and head and head.asked_by == self._asker and is_recent:
                self._adapter.warning = head.warning
                return head.revision, started
            return self._fetch(head, wanted), started

    def _fetch(self, head: Head | None, wanted: str) -> Revision:
        revision = self._adapter.fetch(head.revision if head else None, wanted)
        if wanted and revision.id != wanted:
            # A forge's archive of one commit changes its bytes over time, so its content decides.
            pin, links_out = self._source.pin, self._place.path and self._source.reading.link_roots
            if not pin or links_out or self._place.kind == "git" or self._content_digest(revision) != pin.digest:
                raise SourceError(
                    f"its content no longer matches the pinned revision {wanted}, which is not in this cache: "
                    f"publish that content again, or run `skillpack unpin {self._source.name}`"
                )
            revision = revision._replace(id=stand_in_id(*pin))
        if not head or revision != head.revision:
            # Several refs may lead to one commit, each by a tag of its own.
            parts = (*known.parts, *revision.parts) if (known := self._cached(revision.id)) else revision.parts
            whole = revision._replace(parts=tuple(dict.fromkeys(parts)))
            self._store.write_notes({f"revision {revision.id}": whole}, revision=revision.id)
        # A sweep spares every head, so a pin gets one of its own until it is served.
        name = f"{self._head_name} pinned" if self._source.pin else self._head_name
        head = Head(revision, time.time(), self._asker, self._adapter.warning)
        self._store.write_notes({name: head}, revision=revision.id)
        return revision

    def _check_signature(self, revision: Revision) -> None:
        if self._source.allowed_signers is not None and revision.id != self._job.serving:
            # A pasted address has a store to itself, and so no other ref's tags.
            labels = "commit", self._place.ref, f"refs/tags/{self._place.ref}"
            own = tuple(part for part in revision.parts if part[0] in labels or self._place.pasted)
            self._adapter.check_signature(revision._replace(parts=own), self._source.allowed_signers)

    def _check_pin(self, revision: Revision) -> str:
        if not self._source.pin:
            return ""
        digest = self._content_digest(revision)
        if self._source.pin.digest not in ("", digest):
            raise SourceError(
                f"its content does not match the digest in skillpack.lock: restore that file, "
                f"or run `skillpack unpin {self._source.name}`"
            )
        return digest

    def _content_digest(self, revision: Revision) -> str:
        if not (digest := self._store.note(f"digest {revision.id}", str)):
            digest = content_digest(self._adapter.tree(revision))
            self._store.write_notes({f"digest {revision.id}": digest}, revision=revision.id)
        return digest

    def _build(self, revision: Revision) -> Built:
        name = f"built {self._reading} {'' if self._is_folder else revision.id}"
        if not self._is_folder and (built := self._store.note(name, Built)):
            return built
        with locked(self._store.folder, "build"):
            built = self._store.note(name, Built)
            if built and not self._is_folder:
                return built
            tree, memo = self._adapter.tree(revision), self._store.note(f"memo {self._reading}", Memo)
            if built and memo and not built.busy and memo.holds_for(tree):
                return built
            self._progress("reading skills")
            built, memo = self._read(revision, tree, memo)
            notes = {name: built, f"memo {self._reading}": memo}
            self._store.write_notes(notes, revision=built.served.revision, catalog=built.served.catalog)
            return built

    def _read(self, revision: Revision, tree: Tree, memo: Memo | None) -> tuple[Built, Memo]:
        store = self._store
        found = read_tree(tree, self._source.reading, store, memo)
        diagnostics = found.diagnostics + [Diagnostic("entry-skipped", "warning", *pair) for pair in revision.skipped]
        errors = [one for one in diagnostics if one.severity == "error"]
        headlines = [*errors, *(one for one in diagnostics if one.code in _HEADLINE_CODES)][:_HEADLINES]
        headlines += (busy := [one for one in diagnostics if one.code == BUSY])  # Each is told with its own skill.
        encode = msgspec.msgpack.encode
        manifest = Manifest(
            found.skills, found.commands, found.copies, headlines, store.keep_bytes(encode(diagnostics))
        )
        served = Served(
            store.name,
            store.keep_bytes(encode(manifest)).hex(),
            found.digest,
            f"sha256:{found.digest}" if self._is_folder else revision.id,
            revision.subject,
            len(found.skills),
            len(found.commands),
        )
        first_error = f"{errors[0].path}:{errors[0].line} ({errors[0].message})" if errors else ""
        return Built(served, first_error, bool(busy)), found.memo


@cache
def _rules() -> str:
    """Stands for the code that reads a tree. Installs from git share a version number, and a cache outlives them."""
    modules = [*Path(formats.__file__).parent.glob("*.py"), Path(sources.tree.__file__)]
    return fingerprint(__version__, sorted(zlib.crc32(module.read_bytes()) for module in modules))


def content_digest(tree: Tree) -> str:
    """What a lock file records. It covers the files as they are, so no setting and no later release changes it."""
    tree.measure(tree.base_entry, {})
    digest = hashlib.sha256()
    of_bytes: dict[bytes, str] = {}
    for path, entry in tree.walk(tree.base_entry):
        if entry.kind in (FILE, EXECUTABLE, LINK):
            if entry.id not in of_bytes:
                with suppress(FileError):
                    of_bytes[entry.id] = hashlib.sha256(tree.read(entry)).hexdigest()
            digest.update(f"{entry.kind:o} {of_bytes.get(entry.id, '-')} {path}\n".encode())
    return f"sha256:{digest.hexdigest()}"
