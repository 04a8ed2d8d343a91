"""The running whole: one poller for each source, and the snapshot that their results are swapped into."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from skillpack.errors import CacheError, DamagedError
from skillpack.settings.model import Settings, Source
from skillpack.snapshots import cache, database
from skillpack.snapshots.catalog import Catalog
from skillpack.snapshots.jobs import Outcome, job_for
from skillpack.snapshots.ledger import Ledger, open_ledger
from skillpack.snapshots.merging import after_sync, is_ahead, is_newer
from skillpack.snapshots.poller import Poller
from skillpack.snapshots.publisher import Publisher
from skillpack.snapshots.schedule import interval
from skillpack.snapshots.states import Served, Standing, State, judge
from skillpack.snapshots.view import Snapshot

_RELOAD_GRACE = 0.9
_WARN_AGAIN = 600
logger = logging.getLogger(__name__)


class Library:
    """Readers take `snapshot` and need no lock. Everything else happens under `_changed`, in whichever thread."""

    snapshot: Snapshot

    def __init__(
        self, settings: Settings, ledger: Ledger | None = None, states: dict[str, State] | None = None
    ) -> None:
        self.settings = settings
        self.publisher = Publisher(ledger or open_ledger(settings.cache_dir, settings.key))
        self.listeners: list[Callable[[], None]] = []
        """Told of every swap, and of every finished sync."""
        self.observers: list[Callable[[Source, Outcome, float], None]] = []
        """Told each sync's outcome and duration."""
        self.pollers: dict[str, Poller] = {}
        self.settings_error = ""
        """Why the latest edit of the settings is not in force."""
        self._changed = threading.Condition()
        self._states = self.publisher.ledger.states() if states is None else states
        self._follow, self._running, self._paused = False, False, False
        self._progress: Callable[[str, str], None] = lambda name, text: None
        self._recorded = ""
        self._warned = "", 0.0
        self.snapshot = self._assemble()

    def start(self, *, follow: bool, progress: Callable[[str, str], None] | None = None) -> None:
        """Sync every source once and, to `follow` them, again and again."""
        with self._changed:
            self._follow, self._running, self._progress = follow, True, progress or self._progress
            self._start_pollers()
            self.snapshot = self._assemble()
            with self._bookkeeping():
                self.publisher.hold(self.snapshot, database.BRIEF_WAIT)  # The first sync's end holds it again.

    def stop(self) -> None:
        with self._changed:
            self._running = False
            for poller in self.pollers.values():
                poller.stop()
            with self._bookkeeping():
                self._adopt(unseen_pins=True)  # A rollback that was made a moment ago must not be leased past.
                self.publisher.forget_rolled_back(self.snapshot, self._assemble())
                self.publisher.close()

    def wait(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def starting(self) -> set[str]:
        """The sources whose first sync in this process has not ended, or whose store is being filled again."""
        return {name for name, poller in self.pollers.items() if poller.starting or poller.repairing}

    def sync_now(self, names: Collection[str] | None = None) -> None:
        for name, poller in self.pollers.items():
            if names is None or name in names:
                poller.sync_now()

    def take(self, served: dict[str, Served]) -> None:
        """Publish revisions that were read outside any poller, by source name, and stop."""
        with self._changed:
            self._running = True
            for source in self.settings.sources:
                if source.name in served:
                    self._update(source, after_sync(State(), Outcome(served[source.name], time.time()), time.time()))
            self._publish()
        self.stop()

    def reload(self, settings: Settings) -> None:
        with self._changed:
            self.settings = settings
            self._adopt()
            served_before = {standing.source.origin for standing in self.snapshot.standings if standing.served}
            self._start_pollers()
            # A source whose settings changed is usually back from the cache in a moment, which makes one swap of two.
            returning = [poller for poller in self.pollers.values() if poller.source.origin in served_before]
            self._paused = True
            self._changed.wait_for(lambda: not any(self._judge(one.source).pending for one in returning), _RELOAD_GRACE)
            self._paused = False
            self._publish()

    def refresh(self) -> None:
        """Take in what other processes have synced, and what the clock has changed."""
        with self._changed:
            self._adopt()
            self._publish()

    def recover(self, error: DamagedError | None = None) -> None:
        """Replace a damaged cache file, and fill again whatever has been deleted."""
        with self._changed:
            ledger = self.publisher.ledger
            if ledger.database.replaced() or (error and error.path == ledger.database.path):
                self._reopen_ledger()
            for name, catalog in self.snapshot.catalogs.items():
                store = catalog.store.database
                if (poller := self.pollers.get(name)) and (store.replaced() or (error and error.path == store.path)):
                    poller.repair(None if store.replaced() else store.identity)

    def _reopen_ledger(self) -> None:
        discard = not self.publisher.ledger.database.replaced()  # Another process may have made a sound one already.
        try:
            ledger = self.publisher.ledger = open_ledger(self.settings.cache_dir, self.settings.key, discard=discard)
            for source in self.settings.sources:
                if source.key in self._states:
                    ledger.record(source, self._states[source.key])
            self._recorded = ""
        except CacheError as error:
            self._warn(error)

    def _start_pollers(self) -> None:
        settings, previous = self.settings, dict(self.pollers)
        pollers = {}
        for source in (source for source in settings.sources if not source.problem):
            kept = previous.get(source.name)
            if kept and kept.plan == (job_for(source, settings), settings.timeout, interval(source, settings)):
                pollers[source.name] = previous.pop(source.name)
                continue
            served, earlier = self._judge(source).served, self._earlier(source)
            progress = partial(self._progress, source.name)
            pollers[source.name] = Poller(
                source, settings, served, self._report, earlier=earlier, follow=self._follow, progress=progress
            )
            pollers[source.name].start()
        self.pollers = pollers
        for poller in previous.values():
            poller.stop()

    def _earlier(self, source: Source) -> State | None:
        """What the source served under other settings, where that is better than what it has under these."""
        standing, earlier = self._judge(source), None
        if not source.pin and source.location.kind != "folder":
            with self._bookkeeping():
                earlier = self.publisher.ledger.earlier(source)
        return earlier if earlier and (not standing.served or is_ahead(earlier, standing.state)) else None

    def _report(self, poller: Poller, outcome: Outcome, started: float) -> None:
        source = poller.source
        with self._changed:
            if not self._running or self.pollers.get(source.name) is not poller:
                return
            self._adopt()
            before = self._states.get(source.key, State())
            # Another process may have looked later than we did, and finished sooner.
            if outcome.error or not is_newer(source, before, started):
                asked = outcome.recalled or not (self.settings.offline and source.location.is_remote)
                self._update(source, after_sync(before, outcome, started, asked=asked))
            poller.starting = poller.starting and outcome.recalled
            self._publish()
            if not outcome.recalled:
                for observer in self.observers:
                    observer(source, outcome, time.time() - started)

    def _update(self, source: Source, state: State) -> None:
        before = self._states.get(source.key, State())
        self._states[source.key] = state
        if state.error and state.error != before.error and self._follow:
            logger.warning("%s: %s", source.name, state.error, extra={"event": "sync-failed", "source": source.name})
        with self._bookkeeping():
            self.publisher.ledger.record(source, state)

    def _adopt(self, *, unseen_pins: bool = False) -> None:
        """Take other processes' newer revisions. Their failures may be their own, such as a missing token.

        A pinned one waits until the lock file has been read: until then, the next poll would undo it.
        """
        with self._bookkeeping():
            stored = self.publisher.ledger.states()
            for source in self.settings.sources:
                theirs, ours = stored.get(source.key), self._states.get(source.key)
                is_early = theirs and theirs.served and theirs.served.pin and not source.pin and not unseen_pins
                if theirs and (not ours or (is_newer(source, theirs, ours.synced_at) and not is_early)):
                    self._states[source.key] = theirs

    def _judge(self, source: Source) -> Standing:
        return judge(source, self._states.get(source.key, State()), starting=source.name in self.starting())

    def _assemble(self) -> Snapshot:
        catalogs: dict[str, Catalog] = {}
        for source in self.settings.sources:
            if served := self._judge(source).served:
                try:
                    catalog = self.publisher.catalog(served)
                    if self._running:
                        _ = catalog.manifest
                    catalogs[source.name] = catalog
                except CacheError as error:
                    self._lose(source, served, error)
        return Snapshot(self.settings, [self._judge(source) for source in self.settings.sources], catalogs)

    def _lose(self, source: Source, served: Served, error: CacheError) -> None:
        self._states[source.key] = self._states[source.key]._replace(served=None, error=str(error))
        if (poller := self.pollers.get(source.name)) and isinstance(error, DamagedError):
            poller.served = None
            poller.repair(database.identity(cache.store_file(self.publisher.ledger.root, served.store)))

    def _publish(self) -> None:
        if not self._paused:
            previous, snapshot = self.snapshot, self._assemble()
            snapshot.inherit(previous)
            if self._running and snapshot.stamp != self._recorded:
                self.publisher.forget_rolled_back(previous, snapshot)
                with self._bookkeeping():
                    self.publisher.record(previous, snapshot)
                    self._recorded = snapshot.stamp
            self.snapshot = snapshot
            for standing in snapshot.standings:
                if poller := self.pollers.get(standing.name):
                    poller.served = standing.served
            if snapshot.id != previous.id and self._follow:
                _log_swap(snapshot)
            for listener in list(self.listeners):
                listener()
        self._changed.notify_all()

    @contextmanager
    def _bookkeeping(self) -> Iterator[None]:
        """Serving goes on whether or not the ledger can be written."""
        try:
            yield
        except CacheError as error:
            self._warn(error)
            if isinstance(error, DamagedError) and error.path == self.publisher.ledger.database.path:
                self._reopen_ledger()

    def _warn(self, error: CacheError) -> None:
        """A cache that cannot be written fails every step of every sync in the same way."""
        text, at = self._warned
        if str(error) != text or time.monotonic() - at > _WARN_AGAIN:
            self._warned = str(error), time.monotonic()
            logger.warning("%s", error)


def _log_swap(snapshot: Snapshot) -> None:
    served = {standing.name: standing.served for standing in snapshot.standings if standing.served}
    skills, commands = sum(one.skills for one in served.values()), sum(one.commands for one in served.values())
    revisions = {name: one.revision for name, one in served.items()}
    fields = {"event": "swap", "snapshot": snapshot.id, "revisions": revisions}
    logger.info("serving snapshot %s with skills: %d, commands: %d", snapshot.id, skills, commands, extra=fields)
