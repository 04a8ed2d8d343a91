"""Find what a caller asks for by version, snapshot id or query, where the current view alone cannot say."""

import time
from collections.abc import Collection

from skillpack.errors import CacheError, DamagedError, IndexingError, UsageError
from skillpack.snapshots.history import Kept
from skillpack.snapshots.library import Library
from skillpack.snapshots.states import snapshot_id
from skillpack.snapshots.view import Held, Snapshot, View

INDEX_PAUSE = 0.03
"""How long to leave an index that is being built before asking again."""
_INDEX_RETRY = 5


def at_version(library: Library, view: View, name: str, version: str) -> Held | None:
    """A skill as it was. Only a source that is in the view today, with the same settings, can give it."""
    held = view.find(name)
    if held and held.item.version == version:
        return held
    bare = name.rpartition("/")[2]
    parts = {part.key: part for part in view.parts}
    for key, _, item in library.publisher.history.versions(version):
        if key in parts and item.name == bare and parts[key].catalog.has(version):
            return Held(name, item, parts[key])
    for part in view.parts:
        recent = library.publisher.handed_out(part.key, version)
        if recent and recent.item.name == bare and part.catalog.has(version):
            return Held(name, recent.item, part)
    # Since it was activated, it may have lost its name to another skill.
    return next((one for one in view.skills.values() if (one.item.version, one.item.name) == (version, bare)), None)


def kept_view(library: Library, snapshot: Snapshot, groups: Collection[str] | None, view_id: str) -> View | None:
    """An earlier view of this caller's, provided that today's settings still allow all of it."""
    allowed = {standing.source.key: standing.served for standing in snapshot.visible(groups)}
    later_pins = {key: served.digest for key, served in allowed.items() if served and served.pin}
    for kept in library.publisher.history.snapshots():
        shares = [share for share in kept.shares if allowed.get(share.key)]
        later_pins = {one.key: one.served.digest for one in shares if one.served.pin} | later_pins
        rolled_back = any(later_pins.get(one.key, one.served.digest) != one.served.digest for one in shares)
        is_wanted = not rolled_back and snapshot_id(share.served for share in shares) == view_id
        if is_wanted and library.publisher.has(shares):
            return library.publisher.view_of(shares)
    return None


def find_kept(history: list[Kept], prefix: str) -> Kept:
    matches = [kept for kept in history if kept.id.startswith(prefix.lower())]
    if len({kept.id for kept in matches}) != 1:
        problem = "matches several snapshots" if matches else "is not a kept snapshot"
        raise UsageError(f"{prefix!r} {problem}. Take an id from `skillpack history`.")
    return matches[0]


def search(library: Library, view: View, query: str) -> list[Held]:
    """Best first."""
    from skillpack.snapshots.search.ranking import NotIndexedError

    try:
        return [view.skills[name] for name in view.searcher.search(query)]
    except NotIndexedError:
        pollers = [(library.pollers.get(part.source), part.catalog.key) for part in view.parts]
    for part in view.parts:
        if (stored := part.catalog.store.database).replaced():  # The indexer has found it damaged, or it was deleted.
            raise DamagedError(stored.path)
    if any(poller and poller.index_failed_at > time.monotonic() - _INDEX_RETRY for poller, _ in pollers):
        raise CacheError("The search index could not be built: the log says why. List the skills without a query.")
    for poller, catalog in pollers:
        if poller:
            poller.index(catalog)
    raise IndexingError("The search index is still being built. Try again shortly, or list the skills without a query.")
