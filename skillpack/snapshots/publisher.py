"""Turn sources' states into the next snapshot, and put it on record."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from weakref import WeakValueDictionary

from skillpack.errors import DamagedError
from skillpack.snapshots.catalog import Catalog
from skillpack.snapshots.changes import VERBS, Change, compare
from skillpack.snapshots.database import WAIT
from skillpack.snapshots.history import History, Kept, Share
from skillpack.snapshots.ledger import Ledger
from skillpack.snapshots.states import Served, snapshot_id
from skillpack.snapshots.store import Store
from skillpack.snapshots.view import Held, Part, Snapshot, View


class Publisher:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._owner = os.urandom(8).hex()
        self._stores: WeakValueDictionary[str, Store] = WeakValueDictionary()
        self._catalogs: WeakValueDictionary[tuple[int, str], Catalog] = WeakValueDictionary()
        self._handed_out: dict[tuple[str, str], Held] = {}
        self._rolled_back: set[tuple[str, str]] = set()
        """Source keys and catalogs that a request may still be reading from."""

    @property
    def history(self) -> History:
        return History(self.ledger)

    def catalog(self, served: Served) -> Catalog:
        """The same object for as long as anyone uses it, unless its file has been replaced by one that has it too."""
        store = self._stores.get(served.store)
        if store is None or store.database.replaced():
            try:
                fresh = Store(self.ledger.root, served.store)
                if store is None or fresh.has(bytes.fromhex(served.catalog)):
                    store = self._stores[served.store] = fresh
            except DamagedError:
                if store is None:
                    raise
        assert store
        return self._catalogs.setdefault((id(store), served.catalog), Catalog(store, served.catalog))

    def has(self, shares: Iterable[Share]) -> bool:
        """Whether a kept snapshot can still be read. It goes with a store that is damaged or deleted."""
        try:
            return all(self.catalog(one.served).store.has(bytes.fromhex(one.served.catalog)) for one in shares)
        except DamagedError:
            return False

    def view_of(self, shares: Iterable[Share]) -> View:
        shares = list(shares)
        parts = [Part(share.name, share.key, self.catalog(share.served)) for share in shares]
        return View(snapshot_id(share.served for share in shares), parts)

    def hand_out(self, held: Held) -> None:
        """Note that an agent has been told this version. The note keeps no snapshot alive."""
        key = held.part.key, held.item.version
        if key not in self._handed_out:
            self._handed_out[key] = Held(held.name, held.item, held.part._replace(catalog=held.part.catalog.bare))
            if (held.part.key, held.part.catalog.key) in self._rolled_back:
                self._handed_out.pop(key, None)

    def handed_out(self, key: str, version: str) -> Held | None:
        return self._handed_out.get((key, version))

    def record(self, previous: Snapshot | None, snapshot: Snapshot) -> None:
        """Put a snapshot on record before it is served, so that no version is unreadable in between."""
        self.hold(snapshot)
        self._lease_retired(snapshot)
        history = self.history
        last = next(iter(history.snapshots(1)), None)
        shares = [Share(one.name, one.source.key, one.served) for one in snapshot.standings if one.served]
        # A source that is on its way has not been removed.
        if any(one.pending and (not last or last.share(one.name)) for one in snapshot.standings):
            return
        if (_outline(last.shares) if last else []) == _outline(shares):
            return
        changes = self._changes(last, previous, snapshot)
        counts = Counter(change.verb for change in changes)
        kept = Kept(snapshot.id, time.time(), shares, {verb: counts[verb] for verb in VERBS})
        retired = [change.before for change in changes if change.kind == "skill" and change.before]
        history.append(kept, last, retired, snapshot.settings.history)

    def hold(self, snapshot: Snapshot, wait: float = WAIT) -> None:
        self.ledger.hold(self._owner, {one.source.key: one.served for one in snapshot.standings if one.served}, wait)

    def forget_rolled_back(self, previous: Snapshot, snapshot: Snapshot) -> None:
        was = {one.source.key: one.served.digest for one in previous.standings if one.served}
        # At a stop, a state that another process recorded can bring the pin here before the lock file does.
        moved = {
            one.source.key
            for one in snapshot.standings
            if (one.served.pin and one.served.digest != was.get(one.source.key) if one.served else one.source.pin)
        }
        before, now = (
            {(one.source.key, one.served.catalog) for one in each.standings if one.served}
            for each in (previous, snapshot)
        )
        self._rolled_back = (self._rolled_back | {pair for pair in before if pair[0] in moved}) - now
        if moved:
            for key in {key for key in list(self._handed_out) if key[0] in moved} - _versions(snapshot):
                self._handed_out.pop(key, None)

    def close(self) -> None:
        if self._handed_out:
            self.history.lease(list(self._handed_out.values()))
        self.ledger.hold(self._owner, {})

    def _lease_retired(self, snapshot: Snapshot) -> None:
        if not self._handed_out:
            return
        current = _versions(snapshot)
        if retired := {key: held for key, held in list(self._handed_out.items()) if key not in current}:
            self.history.lease(retired.values())
            for key in retired:
                self._handed_out.pop(key, None)

    def _changes(self, last: Kept | None, previous: Snapshot | None, snapshot: Snapshot) -> list[Change]:
        try:
            old = self.view_of(last.shares if last else [])
            if previous and list(previous.view().parts) == old.parts:
                old = previous.view()
            return compare(old, snapshot.view())
        except DamagedError:  # The last snapshot went with a store that was damaged or deleted.
            return compare(View("", []), snapshot.view())


def _versions(snapshot: Snapshot) -> set[tuple[str, str]]:
    return {(held.part.key, held.item.version) for held in snapshot.view().skills.values()}


def _outline(shares: list[Share]) -> list[tuple[str, str, str]]:
    return [(share.name, share.served.store, share.served.digest) for share in shares]
