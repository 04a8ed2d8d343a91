"""One location's bytes: objects that never change, and named notes that do."""

import hashlib
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from skillpack.errors import DamagedError
from skillpack.formats.records import Command, Skill
from skillpack.snapshots import cache
from skillpack.snapshots.database import Database, unusable
from skillpack.snapshots.search.index import SCHEMA as SEARCH_SCHEMA

_T = TypeVar("_T")
_OURS = 0
_BATCH_BYTES = 16 << 20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS objects (key BLOB NOT NULL UNIQUE, kind INTEGER, checksum INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, revision TEXT, catalog TEXT, written_at REAL, data BLOB);
"""
# A record is named by the files that it was read from, and another build may read them in another way.
_INSERT = f"""
INSERT INTO objects VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET checksum = excluded.checksum, data = excluded.data
WHERE kind = {_OURS} AND excluded.kind = {_OURS} AND checksum != excluded.checksum
"""


def record_key(version: str) -> bytes:
    return b"record " + version.encode()


def stand_in_id(revision: str, digest: str) -> str:
    """For a repacked archive that passes for a pinned revision. It does so for that pin, and for nobody else."""
    return f"{revision} {digest}"


class Store:
    """Objects are written in the order in which they were put, so a writer that dies leaves no gap behind it."""

    def __init__(self, cache_root: str, name: str, *, create: bool = False) -> None:
        self.name = name
        path = cache.store_file(cache_root, name)
        self.folder = os.path.dirname(path)
        if create:
            try:
                os.makedirs(self.folder, exist_ok=True)
            except OSError as error:
                raise unusable(self.folder, error) from None
        elif not os.path.exists(path):
            raise DamagedError(path)
        self.database = Database(path, _SCHEMA + SEARCH_SCHEMA.rstrip("; \n"))
        self._pending: dict[bytes, tuple[int, bytes]] = {}
        self._pending_bytes = 0

    def get(self, key: bytes) -> tuple[int, bytes] | None:
        if pending := self._pending.get(key):
            return pending
        for kind, checksum, data in self.database.query(
            "SELECT kind, checksum, data FROM objects WHERE key = ?", [key]
        ):
            if not isinstance(kind, int) or not isinstance(data, bytes) or _checksum(key, kind, data) != checksum:
                raise DamagedError(self.database.path)
            return kind, data
        return None

    def require(self, key: bytes) -> bytes:
        if (stored := self.get(key)) is None:
            raise DamagedError(self.database.path)
        return stored[1]

    def has(self, key: bytes) -> bool:
        return key in self._pending or bool(self.database.query("SELECT 1 FROM objects WHERE key = ?", [key]))

    def put(self, key: bytes, kind: int, data: bytes) -> None:
        self._pending.setdefault(key, (kind, data))
        self._pending_bytes += len(data) + 200
        if self._pending_bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            rows = ((key, kind, _checksum(key, kind, data), data) for key, (kind, data) in self._pending.items())
            with self.database.transaction() as connection:
                connection.executemany(_INSERT, rows)
            self._pending, self._pending_bytes = {}, 0

    def size(self) -> int:
        return int(self.database.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def keep(self, record: Skill | Command) -> None:
        self.put(record_key(record.version), _OURS, msgspec.msgpack.encode(record))

    def keep_bytes(self, data: bytes) -> bytes:
        self.put(key := hashlib.sha256(data).digest(), _OURS, data)
        return key

    def load(self, key: bytes, kind: type[_T]) -> _T:
        return self._decode(self.require(key), kind)

    def note(self, name: str, kind: type[_T]) -> _T | None:
        for (data,) in self.database.query("SELECT data FROM notes WHERE name = ?", [name]):
            return self._decode(cache.unseal(data, self.database.path), kind)
        return None

    def first_seen(self, revision: str) -> float:
        """When a revision, or a stand-in for it, came into this store."""
        query = "SELECT min(written_at) FROM notes WHERE instr(revision, ?) = 1"
        return float(self.database.query(query, [revision])[0][0] or time.time())

    def _decode(self, data: bytes, kind: type[_T]) -> _T:
        try:
            return msgspec.msgpack.decode(data, type=kind)
        except msgspec.DecodeError:
            raise DamagedError(self.database.path) from None

    def write_notes(self, notes: Mapping[str, object], *, revision: str = "", catalog: str = "") -> None:
        """Notes are written after the objects that they speak of, and go when their revision or catalog does."""
        self.flush()
        encode = msgspec.msgpack.encode
        rows = [(name, revision, catalog, time.time(), cache.seal(encode(value))) for name, value in notes.items()]
        with self.database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?)", rows)


@contextmanager
def locked(folder: str, activity: str, *, timeout: float = -1) -> Iterator[None]:
    """One process at a time fetches, one builds and one indexes. The system frees a dead process's lock."""
    from filelock import FileLock

    with FileLock(os.path.join(folder, f"{activity}.lock")).acquire(timeout, poll_interval=0.005):
        yield


def _checksum(key: bytes, kind: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key, kind & 0xFF))
