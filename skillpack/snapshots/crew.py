"""One poller's child processes: at most one waits for a next job, and all end with the poller."""

import time
from collections.abc import Callable
from contextlib import suppress

from skillpack.snapshots.jobs import Job, Outcome, Worker

_HEAVY = 1.5


class Crew:
    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._stopped = False

    def run(self, job: Job, timeout: float, worker: Worker | None = None) -> tuple[Outcome, Worker | None]:
        """The worker that comes back is the caller's, to use again or to `release`."""
        with suppress(IndexError):
            worker = worker or self._idle.pop()
        if not worker or not worker.alive:
            self.release(worker)
            try:
                self._workers.add(worker := Worker())
            except OSError as error:
                return Outcome(error=f"cannot start the sync process ({error}): the next sync tries again"), None
        if self._stopped:
            worker.kill()
        started, is_light = time.monotonic(), False
        try:
            outcome = worker.run(job, timeout, self._progress)
            is_light = time.monotonic() - started <= _HEAVY
        finally:
            if not is_light:
                self.release(worker)  # It would hold on to the memory that the work took.
        return outcome, worker

    def release(self, worker: Worker | None, *, keep: bool = False) -> None:
        if worker and keep and worker.alive and not self._idle and not self._stopped:
            self._idle.append(worker)
        elif worker:
            worker.close()
            self._workers.discard(worker)

    def release_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self.release(self._idle.pop())

    def stop(self) -> None:
        self._stopped = True
        for worker in list(self._workers):
            worker.kill()
