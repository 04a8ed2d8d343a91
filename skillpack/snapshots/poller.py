"""Keep one source in sync, on its own schedule and in its own thread."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from skillpack.settings.model import Settings, Source
from skillpack.snapshots.crew import Crew
from skillpack.snapshots.jobs import Job, Outcome, Worker, job_for
from skillpack.snapshots.schedule import interval, pause
from skillpack.snapshots.states import Served, State
from skillpack.snapshots.watcher import SourceWatch

_LINGER = 5
"""A worker stays for the next sync only if that is due within this time: idle, it would only cost memory."""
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
        self._report, self._earlier, self._follow = report, earlier, follow
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._damaged: int | None = None
        self._crew = Crew(progress)
        self._tidying, self._tidied, self._tidied_at = threading.Lock(), "", 0.0
        is_watched = source.location.kind == "folder" and self.interval and not source.embedded
        self.watch = SourceWatch(source.location, self.job.cache_dir, self.sync_now) if is_watched else None

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True, name=f"poll {self.source.name}").start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        if self.watch:
            self.watch.stop()
        self._crew.stop()

    def sync_now(self) -> None:
        """Calls made during a sync are merged into one more sync after it."""
        self._wake.set()

    def repair(self, damaged: int | None) -> None:
        """Fill the store again, after deleting it if it is still the file that was found `damaged`."""
        self._damaged, self._tidied = damaged or self._damaged, ""
        self.repairing = True
        self._wake.set()

    def index(self, catalog: str) -> None:
        """See that a catalog gets indexed. One that should be already is tried again only now and then."""
        if catalog != self._tidied or time.monotonic() - self._tidied_at > _REINDEX_AFTER:
            self._tidy_aside(catalog)

    def _tidy_aside(self, catalog: str, worker: Worker | None = None) -> None:
        """Index a catalog and clean up, beside the polling, which never waits for it."""
        if self._tidying.acquire(blocking=False):
            try:
                threading.Thread(target=self._tidy, args=(catalog, worker), daemon=True).start()
            except RuntimeError:  # No thread is to be had now. The next sync or search asks again.
                self._tidying.release()
                self._crew.release(worker)
        else:
            self._release(worker)

    def tidy_and_wait(self, *, index: bool) -> None:
        """Without an index to build, there is something to do only where an older catalog has been replaced."""
        if (served := self.served) and (index or self._cleaned_for not in ("", served.catalog)):
            with self._tidying:
                _, worker = self._crew.run(self.job._replace(tidy=served.catalog, indexes=index), _TIDY_TIMEOUT)
                self._crew.release(worker)
            self._cleaned_for = served.catalog

    def _run(self) -> None:
        job = self.job._replace(reuse_after=time.time() if self._follow and not self.served else 0)
        setbacks = 0
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self._recall()
                outcome = self._sync(job)
                if self.watch:
                    self.watch.follow(outcome.watch)
            except Exception as error:
                logger.exception("cannot sync %s", self.source.name)
                outcome = Outcome(error=f"the sync failed unexpectedly ({type(error).__name__}): see the log")
                self.repairing = False
                with suppress(Exception):  # Reporting may be the very step that failed.
                    self._report(self, outcome, time.time())
            job = self.job
            setbacks = setbacks + 1 if outcome.error or outcome.busy else 0
            self._rest(outcome, setbacks)
        self._crew.release_idle()

    def _recall(self) -> None:
        """After a change of settings, serve the same revision under the new ones without waiting for the host."""
        started, earlier, self._earlier = time.time(), self._earlier, None
        if earlier and earlier.served:
            job = self.job._replace(offline=True, recall=earlier.served.revision)
            outcome, worker = self._crew.run(job, self._timeout)
            self._crew.release(worker, keep=True)
            if outcome.served:
                self._report(self, outcome._replace(synced_at=earlier.synced_at, recalled=True), started)

    def _sync(self, job: Job) -> Outcome:
        started, damaged, self._damaged = time.time(), self._damaged, None
        repairs = self.repairing
        job = job._replace(serving=self.served.revision if self.served else "", damaged=damaged)
        outcome, worker = self._crew.run(job, self._timeout)
        try:
            if not self._stopped.is_set():
                self.repairing = self.repairing and not repairs
                self._report(self, outcome, started)
                if self._follow and (served := self.served) and served.catalog != self._tidied:
                    self._tidy_aside(served.catalog, worker)
                    worker = None
        finally:
            self._release(worker)
        return outcome

    def _tidy(self, catalog: str, worker: Worker | None) -> None:
        try:
            while catalog and not self._stopped.is_set():
                outcome, worker = self._crew.run(self.job._replace(tidy=catalog), _TIDY_TIMEOUT, worker)
                if outcome.error and not self._stopped.is_set():
                    self.index_failed_at = time.monotonic()
                    logger.warning("cannot index %s: %s", self.source.name, outcome.error)
                served, self._tidied, self._tidied_at = self.served, catalog, time.monotonic()
                catalog = served.catalog if served and served.catalog != catalog else ""
        finally:
            self._tidying.release()
            self._release(worker)

    def _release(self, worker: Worker | None) -> None:
        due_soon = self._wake.is_set() or (0 < self.interval <= _LINGER and not self._is_settled())
        self._crew.release(worker, keep=due_soon)

    def _is_settled(self) -> bool:
        """Whether nothing could come of asking again."""
        source = self.source
        unchanging = source.pin or source.location.is_fixed or source.embedded
        return bool(self.served and unchanging) or (self.job.offline and source.location.is_remote)

    def _rest(self, outcome: Outcome, setbacks: int) -> None:
        resume_at = time.monotonic() + outcome.retry_after
        delay = pause(self.interval, outcome, setbacks, serving=bool(self.served)) if self._follow else None
        while not self._wake.wait(delay) and self._is_settled() and not outcome.error:
            delay = max(delay or 0, _LINGER)  # Only to see whether it has lost its revision meanwhile.
        # Not even a webhook cuts short the pause that a host has asked for.
        self._stopped.wait(max(0, resume_at - time.monotonic()))
