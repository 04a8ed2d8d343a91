"""Follow what changes around a running library: the settings files, other processes' syncs, the cache, the clock."""

import logging
import os
import threading
import time
from collections.abc import Callable

from skillpack.errors import CacheError, DamagedError, UsageError
from skillpack.settings.lock import with_current_pins
from skillpack.settings.model import Settings
from skillpack.snapshots.library import Library
from skillpack.snapshots.schedule import backoff
from skillpack.snapshots.states import judge

_TICK = 0.2
_RETRY = 5
_REREAD = 1
_CLOCK_JUMP = 5
_RENEW_HOLD = 600
logger = logging.getLogger(__name__)


class Keeper:
    """`load` reads the settings again, and raises UsageError for any that must not take effect."""

    def __init__(self, library: Library, load: Callable[[], Settings]) -> None:
        self._library, self._load = library, load
        self._stopped = threading.Event()
        # The files may have changed since they were read, so the first look reads them again.
        self._applied: object = None
        self._seen: object = None
        self._ledger_changes = -1
        self._missing: set[str] = set()
        self._refills = 0
        self._recovered_at = self._held_at = self._read_at = time.monotonic() - _RETRY
        self._clock_offset = time.time() - time.monotonic()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True, name="keeper").start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.wait(_TICK):
            for step in (self._follow_settings, self._follow_clock, self._follow_cache):
                try:
                    step()
                except CacheError as error:
                    logger.debug("%s", error)
                except Exception:
                    logger.exception("cannot follow the settings and the cache")

    def _follow_settings(self) -> None:
        library = self._library
        seen, self._seen = self._seen, [_status(path) for path in library.settings.files]
        # The cause of an error may lie in a file that the settings in force do not name.
        is_due = seen != self._applied or (library.settings_error and time.monotonic() - self._read_at > _REREAD)
        # A file must stand still for a tick: half of one could lack a source's groups.
        if self._seen != seen or not is_due or not library.settings.files:
            return
        self._applied, self._read_at = seen, time.monotonic()
        try:
            settings = self._load()._replace(key=library.settings.key, cache_dir=library.settings.cache_dir)
        except UsageError as error:
            if str(error) != library.settings_error:
                logger.error("keeping the settings in force: %s", error)
            library.settings_error = str(error)
            settings = with_current_pins(library.settings)  # A broken edit must not hold up a rollback.
        else:
            library.settings_error = ""
        if settings != library.settings:
            logger.info("the settings have changed")
            library.reload(settings)

    def _follow_clock(self) -> None:
        library = self._library
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        # A machine's sleep does not count towards a poller's pause, but it does towards max_stale and a hold's end.
        if abs(self._clock_offset - before) > _CLOCK_JUMP:
            library.sync_now([name for name, poller in library.pollers.items() if poller.interval])
            self._held_at -= _RENEW_HOLD
        standings = library.snapshot.standings
        if any(one.served and not judge(one.source, one.state, starting=False).served for one in standings):
            library.refresh()

    def _follow_cache(self) -> None:
        library, now = self._library, time.monotonic()
        ledger = library.publisher.ledger
        for poller in library.pollers.values():
            if poller.watch:
                poller.watch.check_root()
        files = [ledger.database, *(catalog.store.database for catalog in library.snapshot.catalogs.values())]
        missing = {file.path for file in files if file.replaced()}
        if not missing or not missing <= self._missing:
            self._refills = 0
        self._missing = missing
        # Filling a store again asks its host, which may be down.
        if missing and now - self._recovered_at > backoff(_RETRY, max(self._refills, 1), serving=True):
            self._recovered_at, self._refills = now, self._refills + 1
            library.recover()
        try:
            changes, self._ledger_changes = self._ledger_changes, ledger.changes()
            if changes != self._ledger_changes:
                library.refresh()
            if now - self._held_at > _RENEW_HOLD:
                self._held_at = now
                library.publisher.hold(library.snapshot)
        except DamagedError as error:
            if now - self._recovered_at > _RETRY:
                self._recovered_at = now
                library.recover(error)


def _status(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
