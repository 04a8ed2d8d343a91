"""Run a job in a child process, so that a deadline and a memory cap hold and the server's loop stays free."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from skillpack.settings.model import Settings, Source
from skillpack.snapshots.states import Served
from sources.limits import Limits


class Job(NamedTuple):
    source: Source
    cache_dir: str
    limits: Limits
    offline: bool = False
    serving: str = ""
    """The revision that is being served, and so has passed its checks."""
    recall: str = ""
    """A revision to read from the cache, in place of the source's current one."""
    reuse_after: float = 0
    """An answer that another process had from the source after this time will do."""
    damaged: int | None = None
    """The identity of a store file that was found damaged."""
    tidy: str = ""
    """A catalog to clean up around, in place of a sync."""
    indexes: bool = True
    """Whether to index that catalog first."""


class Outcome(NamedTuple):
    served: Served | None = None
    synced_at: float = 0
    error: str = ""
    refused: str = ""
    retry_after: float = 0
    busy: bool = False
    """A file was still being written."""
    watch: tuple[str, ...] = ()
    """The folders on this machine that the result came from."""
    warning: str = ""
    """Shown as a failure is, but no reason to poll less often."""
    recalled: bool = False
    """The result came from the cache, and says nothing of the source's health."""


def job_for(source: Source, settings: Settings) -> Job:
    return Job(source, settings.cache_dir, settings.limits, settings.offline)


class Worker:
    def __init__(self) -> None:
        # -P: a stdio server runs in the user's project, which may have a `sources` of its own.
        # A session of its own leaves the child no terminal to prompt on. Jobs go by pipe, never as arguments.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "skillpack.snapshots.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, timeout: float, progress: Callable[[str], None] = lambda text: None) -> Outcome:
        assert self._process.stdin and self._process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(timeout, give_up)
        timer.daemon = True
        timer.start()
        try:
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()
            while not isinstance(message := pickle.load(self._process.stdout), Outcome):
                progress(message)
            return message
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.close()
        finally:
            timer.cancel()
        if late.is_set():
            return Outcome(
                error=f"the sync of {job.source.location.url} timed out after {timeout:g} s: "
                "check that the host answers, or raise --timeout"
            )
        return Outcome(
            error=f"the sync process ended with status {self._process.returncode}: "
            "the next sync tries again; if the source is very large, raise limits.memory"
        )

    def close(self) -> None:
        """Every write is a transaction, so there is nothing to wind down."""
        self.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self._process.returncode is not None:
                return
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)  # With its ssh and credential helpers.
