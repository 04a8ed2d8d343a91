"""The child process that takes jobs from its standard input, and ends when that closes."""

import gc
import logging
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from skillpack.errors import CacheError, DamagedError
from skillpack.snapshots import cache, database
from skillpack.snapshots.jobs import Job, Outcome
from skillpack.snapshots.store import Store, locked
from sources.errors import SourceError
from sources.limits import exceeded


def main() -> None:
    logging.disable()  # Libraries log addresses, passwords and all.
    gc.set_threshold(100_000)
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # Its command line takes as long to import as the rest.
    replies = os.fdopen(os.dup(1), "wb")
    requests = os.fdopen(os.dup(0), "rb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    sending = threading.Lock()

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(requests))
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    def send(message: Outcome | str) -> None:
        with sending:
            replies.write(pickle.dumps(message))
            replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        send(_attempt(jobs.get(), send))
        gc.collect()


def _attempt(job: Job, progress: Callable[[str], None]) -> Outcome:
    _cap_memory(job.limits.memory)
    try:
        return _run(job, progress)
    except (SourceError, CacheError) as error:
        return Outcome(error=str(error))
    except MemoryError:
        return Outcome(error=str(exceeded(job.limits, "memory")))
    except Exception as error:  # noqa: BLE001
        from sources.credentials import scrub

        if isinstance(error, OSError) and error.filename in (None, "") or job.cache_dir in str(error):  # noqa: RUF021
            return Outcome(error=str(database.unusable(job.cache_dir, error)))
        cause = scrub(f"{type(error).__name__}: {error}")
        return Outcome(error=f"the sync failed unexpectedly ({cause}): please report this if it happens again")


def _run(job: Job, progress: Callable[[str], None]) -> Outcome:
    root, name = cache.root(job.cache_dir), cache.store_name(job.source, job.limits)
    path = cache.store_file(root, name)
    _discard(path, job.damaged)
    seen = database.identity(path)
    try:
        return _run_in(root, name, job, progress)
    except DamagedError as error:
        if error.path != path:
            raise
        _discard(path, seen or database.identity(path))
        # Only a sync can fill it again. Whoever needs it next finds it gone, and asks for one.
        return Outcome() if job.tidy else _run_in(root, name, job, progress)


def _run_in(root: str, name: str, job: Job, progress: Callable[[str], None]) -> Outcome:
    store = Store(root, name, create=not job.tidy)
    with closing(store.database):
        store.database.query("PRAGMA cache_size = -32768")
        if job.tidy:
            from skillpack.snapshots.tidy import tidy

            tidy(job, store)
            return Outcome()
        from skillpack.snapshots.sync import Sync

        before = store.size()
        outcome = Sync(job, store, progress).run()
        if outcome.error and store.size() > before:  # Nothing else would clean up behind a source that keeps failing.
            from skillpack.snapshots.tidy import collect

            with suppress(CacheError):
                store.flush()
                collect(job, store, after_failure=True)
        return outcome


def _discard(path: str, identity: int | None) -> None:
    """Delete a damaged store, unless another process has already replaced it."""
    if identity is not None and os.path.exists(path):
        with locked(os.path.dirname(path), "build"):
            if database.identity(path) == identity:
                database.delete(path)


def _cap_memory(limit: int) -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))


if __name__ == "__main__":
    main()
