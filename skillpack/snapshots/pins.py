"""Pin, unpin and roll back, all by editing the lock file."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from skillpack.errors import UsageError, suggestion
from skillpack.settings import lock
from skillpack.settings.model import Pin, Settings, Source
from skillpack.snapshots import cache
from skillpack.snapshots.jobs import Worker, job_for
from skillpack.snapshots.library import Library
from skillpack.snapshots.states import Served
from skillpack.snapshots.store import locked
from sources.errors import SourceError
from sources.location import is_commit_id


class Pinned(NamedTuple):
    source: Source
    served: Served
    superseded: bool
    """Whether the source has moved on from this revision."""

    @property
    def caveat(self) -> str:
        """Whether another machine, or an emptied cache, could still get it."""
        name = self.source.name
        if not self.superseded:
            return ""
        if self.source.location.kind == "git":
            return f"if a force-push has dropped that commit from {name}, only this cache holds it: push it to a tag"
        return f"only this cache holds that revision of {name}: for other machines to serve it, publish it again"


def require_lock(settings: Settings) -> None:
    if not settings.lock_path:
        raise UsageError(
            "pins live in skillpack.lock, beside the config file that lists the sources: pass --config FILE and no "
            "sources. Without one, pin a source with #REF: URL#FULL-COMMIT-ID, or URL#sha256=HEX for an archive."
        )


def pin(library: Library, name: str | None, revision: str | None) -> list[Pinned]:
    """Without a revision, the one being served; without a name, every source that can be pinned."""
    sources = (
        [_pinnable(library.settings, name)] if name else [one for one in library.settings.sources if _can_pin(one)]
    )
    if not sources:
        raise UsageError("there is nothing to pin: every source is a folder.")
    wanted = [(one, _known(library, one, revision) if revision else _current(library, one)) for one in sources]
    return _apply(library.settings, wanted, offline=library.settings.offline)


def rollback(library: Library, name: str) -> Pinned:
    source = _pinnable(library.settings, name)
    current = next(one.served or one.state.served for one in library.snapshot.standings if one.name == source.name)
    if current and source.pin and current.revision != source.pin.revision:  # The lock file is ahead of the last sync.
        current = current._replace(revision=source.pin.revision, pin=source.pin.digest, digest="")
    publisher = library.publisher
    before = current and publisher.history.served_before(name, current, publisher.catalog(current).store.first_seen)
    if before is None:
        raise UsageError(
            f"this cache holds no earlier revision of {name}. Name one with `skillpack pin {name} REVISION`."
        )
    return _apply(library.settings, [(source, _pin_for(before))], offline=True)[0]


def unpin(settings: Settings, name: str | None) -> list[str]:
    with _editing(settings) as entries:
        if name and name not in entries and name not in [source.name for source in settings.sources]:
            raise _unknown(settings, name)
        names = [pinned for pinned in entries if name in (None, pinned)]
        for pinned in names:
            del entries[pinned]
    return names


def _can_pin(source: Source) -> bool:
    return source.location.kind != "folder"


def _pinnable(settings: Settings, name: str) -> Source:
    source = next((source for source in settings.sources if source.name == name), None)
    if source is None:
        raise _unknown(settings, name)
    if not _can_pin(source):
        raise UsageError(f"{name} is a folder, which cannot be pinned. Serve it as a git repo (file://) or an archive.")
    return source


def _unknown(settings: Settings, name: str) -> UsageError:
    names = [source.name for source in settings.sources]
    return UsageError(f"there is no source named {name!r}.{suggestion(name, names)} The sources: {', '.join(names)}.")


def _pin_for(served: Served) -> Pin:
    """With its digest, if it has been pinned before: a repacked archive is found by that."""
    return Pin(served.revision, served.pin)


def _current(library: Library, source: Source) -> Pin:
    standing = next(one for one in library.snapshot.standings if one.name == source.name)
    if standing.served:
        return _pin_for(standing.served)
    if source.pin:
        return source.pin._replace(digest="")
    return _pin_for(_check(source._replace(problem=""), library.settings, library.settings.offline))


def _known(library: Library, source: Source, typed: str) -> Pin:
    """A revision from the history, where its start will do, or any commit by its full id."""
    shares = (kept.share(source.name) for kept in library.publisher.history.snapshots())
    kept = {share.served.revision: share.served for share in shares if share}
    start = typed.lower().removeprefix("sha256:").removeprefix("sha256=")
    matches = [one for one in kept if len(start) >= 4 and one.removeprefix("sha256:").startswith(start)]
    if len(matches) == 1:
        served = kept[matches[0]]
        is_alike = served.store == cache.store_name(source, library.settings.limits)  # Else its digest may differ.
        return Pin(served.revision, served.pin if is_alike else "")
    if source.location.kind == "git" and is_commit_id(start):
        return Pin(start, "")
    raise UsageError(
        f"{typed!r} is no revision of {source.name}. Give one from `skillpack history`, or a full commit id."
    )


def _apply(settings: Settings, wanted: list[tuple[Source, Pin]], *, offline: bool) -> list[Pinned]:
    """Nothing is written until every revision has been read and has passed its source's checks."""
    made = []
    for source, held_at in wanted:
        served = _check(source._replace(pin=held_at, problem=""), settings, offline)
        made.append(Pinned(source, served, served.revision != _latest(source, settings)))
    with _editing(settings) as entries:
        for source, served, _ in made:
            entries[source.name] = lock.entry_for(source, _pin_for(served), settings.lock_path)
    return made


def _latest(source: Source, settings: Settings) -> str:
    try:
        return _check(source._replace(pin=None), settings, offline=True).revision
    except SourceError:
        return ""


def _check(source: Source, settings: Settings, offline: bool) -> Served:
    with closing(Worker()) as worker:
        outcome = worker.run(job_for(source, settings)._replace(offline=offline), settings.timeout)
    if outcome.error or not outcome.served:
        raise SourceError(f"{source.name}: {outcome.error}")
    return outcome.served


@contextmanager
def _editing(settings: Settings) -> Iterator[dict[str, lock.Locked]]:
    with locked(cache.root(settings.cache_dir), "pins"):
        entries = lock.read_lock(settings.lock_path)
        yield entries
        if entries or os.path.exists(settings.lock_path):
            lock.write_lock(settings.lock_path, entries)
