"""Keep one source in sync, on its own schedule and in its own thread."""

import logging
import math
import os
import random
import threading
import time
from collections.abc import Callable

from skillpack.settings.model import Settings, Source
from skillpack.snapshots.jobs import Job, Outcome, Worker, job_for
from skillpack.snapshots.states import Served, State
from skillpack.snapshots.watcher import Watcher

_JITTER = 0.1
_LONGEST_BACKOFF = 300
_FIRST_RETRY = 2
_BUSY_RETRY = 0.3
_LINGER = 5
"""A worker stays for the next sync only if that is due within this time: idle, it would only cost memory."""
_HEAVY = 1.5
_TIDY_TIMEOUT = 3600
_REINDEX_AFTER = 10
logger = logging.getLogger(__name__)


class Poller:
    """`report` is given each outcome and when its sync began, and keeps `served` up to date."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        served: Served | None,
        report: Callable[["Poller", Outcome, float], None],
        *,
        earlier: State | None = None,
        follow: bool = True,
        progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.source, self.served = source, served
        self.job, self._timeout = job_for(source, settings), settings.timeout
        self.interval = interval(source, settings) if follow else 0
        self.plan = self.job, self._timeout, self.interval
        self.starting = True
        self.repairing = False
        self.index_failed_at = -math.inf
        self._cleaned_for = served.catalog if served else ""
        self._report, self._earlier, self._follow, self._progress = report, earlier, follow, progress
        self._wake, self._stopped = threading.Event(), False
        self._damaged: int | None = None
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._tidying, self._tidied, self._tidied_at = threading.Lock(), "", 0.0
        self._watcher: Watcher | None = None
        self._root = self._watched_root = self._real_root()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True, name=f"poll {self.source.name}").start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()
        if self._watcher:
            self._watcher.stop()
        for worker in list(self._workers):
            worker.kill()

    def sync_now(self) -> None:
        """Calls made during a sync are merged into one more sync after it."""
        self._wake.set()

    def repair(self, damaged: int | None) -> None:
        """Fill the store again, after deleting it if it is still the file that was found `damaged`."""
        self._damaged, self._tidied = damaged or self._damaged, ""
        self.repairing = True
        self._wake.set()

    def check_root(self) -> None:
        """A watch follows the folder that a link led to, not the link, so a flipped link is looked for."""
        if (root := self._real_root()) != self._root:
            self._root = root
            self.sync_now()

    def index(self, catalog: str) -> None:
        """See that a catalog gets indexed. One that should be already is tried again only now and then."""
        if catalog != self._tidied or time.monotonic() - self._tidied_at > _REINDEX_AFTER:
            self._tidy_aside(catalog)

    def _tidy_aside(self, catalog: str, worker: Worker | None = None) -> None:
        """Index a catalog and clean up, beside the polling, which never waits for it."""
        if self._tidying.acquire(blocking=False):
            threading.Thread(target=self._tidy, args=(catalog, worker), daemon=True).start()
        else:
            self._release(worker)

    def tidy_and_wait(self, *, index: bool) -> None:
        """Without an index to build, there is something to do only where an older catalog has been replaced."""
        if (served := self.served) and (index or self._cleaned_for not in ("", served.catalog)):
            with self._tidying:
                _, worker = self._in_worker(self.job._replace(tidy=served.catalog, indexes=index), _TIDY_TIMEOUT)
                self._discard(worker)
            self._cleaned_for = served.catalog

    def _run(self) -> None:
        job = self.job._replace(reuse_after=time.time() if self._follow and not self.served else 0)
        if self._earlier and self._earlier.served:
            self._recall(self._earlier, self._earlier.served)
        setbacks = 0
        while not self._stopped:
            self._wake.clear()
            outcome = self._sync(job)
            job = self.job
            setbacks = setbacks + 1 if outcome.error or outcome.busy else 0
            self._watch(outcome.watch)
            self._rest(outcome, setbacks)
        while self._idle:
            self._discard(self._idle.pop())

    def _recall(self, earlier: State, served: Served) -> None:
        """After a change of settings, serve the same revision under the new ones without waiting for the host."""
        started = time.time()
        outcome, worker = self._in_worker(self.job._replace(offline=True, recall=served.revision), self._timeout)
        if outcome.served:
            self._report(self, outcome._replace(synced_at=earlier.synced_at, recalled=True), started)
        self._release(worker)

    def _sync(self, job: Job) -> Outcome:
        started, damaged, self._damaged = time.time(), self._damaged, None
        repairs = self.repairing
        job = job._replace(serving=self.served.revision if self.served else "", damaged=damaged)
        outcome, worker = self._in_worker(job, self._timeout)
        if self._stopped:
            self._discard(worker)
            return outcome
        self.repairing = self.repairing and not repairs
        self._report(self, outcome, started)
        if self._follow and self.served and self.served.catalog != self._tidied:
            self._tidy_aside(self.served.catalog, worker)
        else:
            self._release(worker)
        return outcome

    def _tidy(self, catalog: str, worker: Worker | None) -> None:
        try:
            while catalog and not self._stopped:
                outcome, worker = self._in_worker(self.job._replace(tidy=catalog), _TIDY_TIMEOUT, worker)
                if outcome.error and not self._stopped:
                    self.index_failed_at = time.monotonic()
                    logger.warning("cannot index %s: %s", self.source.name, outcome.error)
                served, self._tidied, self._tidied_at = self.served, catalog, time.monotonic()
                catalog = served.catalog if served and served.catalog != catalog else ""
        finally:
            self._tidying.release()
            self._release(worker)

    def _in_worker(self, job: Job, timeout: float, worker: Worker | None = None) -> tuple[Outcome, Worker | None]:
        try:
            worker = worker or self._idle.pop()
        except IndexError:
            worker = None
        if not worker or not worker.alive:
            self._discard(worker)
            try:
                self._workers.add(worker := Worker())
            except OSError as error:
                return Outcome(error=f"cannot start the sync process ({error}): the next sync tries again"), None
        if self._stopped:
            worker.kill()
        started = time.monotonic()
        outcome = worker.run(job, timeout, self._progress)
        if time.monotonic() - started > _HEAVY:
            self._discard(worker)  # It would hold on to the memory that the work took.
        return outcome, worker

    def _release(self, worker: Worker | None) -> None:
        due_soon = self._wake.is_set() or (0 < self.interval <= _LINGER and not self._is_settled())
        if worker and worker.alive and due_soon and not self._idle and not self._stopped:
            self._idle.append(worker)
        else:
            self._discard(worker)

    def _discard(self, worker: Worker | None) -> None:
        if worker:
            worker.close()
            self._workers.discard(worker)

    def _is_settled(self) -> bool:
        """Whether nothing could come of asking again."""
        source = self.source
        unchanging = source.pin or source.location.is_fixed or source.embedded
        return bool(self.served and unchanging) or (self.job.offline and source.location.is_remote)

    def _rest(self, outcome: Outcome, setbacks: int) -> None:
        delay = self.interval
        if not delay or (self._is_settled() and not outcome.error):
            self._wake.wait()
            return
        if outcome.busy:
            delay = min(delay, _BUSY_RETRY * 1.3 ** min(setbacks - 1, 40))
        elif outcome.error and not outcome.refused:
            delay = backoff(self.interval, setbacks, serving=bool(self.served))
        # Not even a webhook cuts short the pause that a host has asked for.
        resume_at = time.monotonic() + outcome.retry_after
        self._wake.wait(min(max(delay * random.uniform(1 - _JITTER, 1), outcome.retry_after), 86400))
        while not self._stopped and (left := resume_at - time.monotonic()) > 0:
            time.sleep(min(left, 1))

    def _watch(self, folders: tuple[str, ...]) -> None:
        if not self.interval or self.source.embedded or self._stopped:
            return
        if folders and (not self._watcher or (self._watcher.folders, self._watched_root) != (folders, self._root)):
            if self._watcher:
                self._watcher.stop()
            self._watcher, self._watched_root = Watcher(folders, self.job.cache_dir, self.sync_now), self._root

    def _real_root(self) -> object:
        place = self.source.location
        if place.kind != "folder" or not self.interval or self.source.embedded:
            return None
        top = os.path.join(place.address, "..data")
        folder = os.path.realpath(os.path.join(top if os.path.exists(top) else place.address, place.path))
        try:
            return folder, os.stat(folder).st_ino
        except OSError:
            return None


def interval(source: Source, settings: Settings) -> float:
    chosen = settings.poll if source.poll is None else source.poll
    # A healthy source must not go stale between two polls.
    return min(chosen, source.max_stale / 2) if source.max_stale else chosen


def backoff(interval: float, failures: int, *, serving: bool) -> float:
    """The first retry comes no later than a normal poll, and much sooner while nothing is served."""
    first = interval if serving else min(interval, _FIRST_RETRY)
    return float(min(first * 2 ** min(failures - 1, 20), max(interval, min(interval * 8, _LONGEST_BACKOFF))))
