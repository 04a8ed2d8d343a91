"""One SQLite file of the cache, shared between threads and processes."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from skillpack.errors import CacheError, DamagedError

FORMAT = 1
WAIT = 20.0
BRIEF_WAIT = 0.5
"""For a write that can be done without, and that a client waits for."""
_TUNING = """
PRAGMA synchronous = NORMAL; PRAGMA cache_size = -256;
PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 262144
"""
_ENVIRONMENT_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class Database:
    """An open file keeps answering after it is deleted, so a server outlives the loss of its cache."""

    def __init__(self, path: str, schema: str) -> None:
        self.path = path
        self._mutex = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, timeout=WAIT, isolation_level=None, check_same_thread=False)
            # A connection refers to itself, so it would stay open until a full collection.
            weakref.finalize(self, self._connection.close).atexit = False  # At the exit, a thread may still use it.
            self._connection.executescript(_TUNING)
            if self._connection.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
                self._create(schema)
        except (sqlite3.Error, UnicodeError) as error:
            raise self._explain(error) from error
        self.identity = identity(path)

    def _create(self, schema: str) -> None:
        # SQLite does not wait for a process that is changing the journal mode at the same moment.
        with self._once_free("PRAGMA auto_vacuum = FULL", "PRAGMA journal_mode = WAL"):
            self._connection.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT}; COMMIT")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._mutex:
                return self._connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self, *, write: bool = True, wait: float = WAIT) -> Iterator[sqlite3.Connection]:
        """Writes that land together, or reads that see one state."""
        try:
            with self._once_free("BEGIN IMMEDIATE" if write else "BEGIN", wait=wait), self._connection:
                yield self._connection
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def _once_free(self, *statements: str, wait: float = WAIT) -> Iterator[None]:
        """Run statements that another process can hold up, and keep the mutex. Readers have it while we wait."""
        deadline = time.monotonic() + wait
        while True:
            with self._mutex:
                try:
                    with self._waiting_at_most(0):
                        for statement in statements:
                            self._connection.execute(statement).fetchall()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                else:
                    yield
                    return
            time.sleep(0.005)

    @contextmanager
    def _waiting_at_most(self, milliseconds: int) -> Iterator[None]:
        self.query(f"PRAGMA busy_timeout = {milliseconds}")
        try:
            yield
        finally:
            self.query(f"PRAGMA busy_timeout = {int(WAIT * 1000)}")

    def shrink(self) -> None:
        """Give the write-ahead log's space back, unless a reader is using it."""
        with self._waiting_at_most(50):
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def replaced(self) -> bool:
        return identity(self.path) != self.identity

    def close(self) -> None:
        with self._mutex:
            self._connection.close()

    def _explain(self, error: Exception) -> CacheError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _ENVIRONMENT_FAULTS:
            return unusable(self.path, error)
        return DamagedError(self.path)


def unusable(path: str, cause: Exception) -> CacheError:
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return CacheError(
        f"cannot use the cache at {path} ({reason}): make it writable, free some disk space, "
        "or name another folder with --cache-dir"
    )


def identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def delete(path: str) -> None:
    # The log goes first, so that a new file never meets the old file's log.
    for suffix in ("-wal", "-shm", ""):
        try:
            with suppress(FileNotFoundError):
                os.remove(path + suffix)
        except OSError as error:
            raise unusable(path, error) from None
