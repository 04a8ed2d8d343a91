"""The index on disk: immutable segments, each a hash table of terms spread over checksummed rows.

Row 0 lists the segments. A segment's rows are its versions, its spellings and then its buckets. Row numbers are never
used twice, so a reader needs no transaction: a row holds what the reader expects, or is gone.
"""

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from skillpack.errors import DamagedError
from skillpack.snapshots.database import Database
from skillpack.snapshots.search import buckets
from skillpack.snapshots.search.terms import SPELLING

_MANIFEST_ROW = 0
_BUCKET_BYTES = 512
_ROWS_AT_ONCE = 32
# Always the same statement, padded with NULLs: SQLite would keep a compiled copy for each length of the list.
_SELECT_ROWS = f"SELECT id, checksum, data FROM search WHERE id IN ({','.join('?' * _ROWS_AT_ONCE)})"


class MergedAwayError(Exception):
    """A writer has replaced the segment: list the segments again."""


class Segment(NamedTuple):
    first_row: int
    buckets: int
    size: int

    @property
    def bucket_rows(self) -> range:
        return range(self.first_row + 2, self.first_row + 2 + self.buckets)


class Key(NamedTuple):
    term: str
    data: bytes
    hash: int


class Content(NamedTuple):
    versions: Sequence[str]
    postings: Mapping[str, bytes]


def list_segments(database: Database) -> list[Segment]:
    return _manifest(database)[1]


def read_versions(database: Database, segment: Segment) -> list[str]:
    return _read_text(database, segment, segment.first_row).split()


def read_spellings(database: Database, segment: Segment) -> str:
    """The words of the segment's names, descriptions and keywords, sorted, each between two newlines."""
    return _read_text(database, segment, segment.first_row + 1)


def keys(terms: Iterable[str]) -> list[Key]:
    """Hash terms once, to look them up in many segments."""
    return [Key(term, data := term.encode(), zlib.crc32(data)) for term in terms]


def read_postings(database: Database, segment: Segment, wanted: Iterable[Key]) -> dict[str, bytes]:
    first, count = segment.bucket_rows.start, segment.buckets
    by_row: dict[int, list[Key]] = {}
    for key in wanted:
        by_row.setdefault(first + key.hash % count, []).append(key)
    return {
        key.term: packed
        for row, bucket in _read(database, segment, list(by_row))
        for key in by_row[row]
        if (packed := buckets.find(bucket, key.data))
    }


def read_all_postings(database: Database, segment: Segment) -> Iterator[tuple[str, bytes]]:
    for _, bucket in _read(database, segment, segment.bucket_rows):
        yield from buckets.items(bucket)


def replace(database: Database, old: Collection[Segment], new: Content) -> None:
    """Swap some segments, or none, for a new one in one transaction."""
    values = _lay_out(new) if new.versions else []
    with database.transaction() as connection:
        next_row, segments = _manifest(database)
        segments = [segment for segment in segments if segment not in old]
        for segment in old:
            span = (segment.first_row, segment.bucket_rows.stop)
            connection.execute("DELETE FROM search WHERE id >= ? AND id < ?", span)
        if values:
            segments.append(Segment(next_row, len(values) - 2, len(new.versions)))
        _write(connection, next_row, values)
        _write(connection, _MANIFEST_ROW, [json.dumps([next_row + len(values), segments]).encode()])


def _lay_out(content: Content) -> list[bytes]:
    count = (sum(map(len, content.postings)) + sum(map(len, content.postings.values()))) // _BUCKET_BYTES + 1
    groups: list[dict[bytes, bytes]] = [{} for _ in range(count)]
    for term, packed in content.postings.items():
        data = term.encode()
        groups[zlib.crc32(data) % count][data] = packed
    spellings = sorted(term[1:] for term in content.postings if term[0] == SPELLING)
    return [" ".join(content.versions).encode(), "\n".join(["", *spellings, ""]).encode(), *map(buckets.pack, groups)]


def _manifest(database: Database) -> tuple[int, list[Segment]]:
    rows = database.query("SELECT id, checksum, data FROM search ORDER BY id LIMIT 1")
    if not rows:
        return _MANIFEST_ROW + 1, []
    next_row, segments = json.loads(_verified(database, _MANIFEST_ROW, *rows[0][1:]))
    return next_row, [Segment(*fields) for fields in segments]


def _read_text(database: Database, segment: Segment, row: int) -> str:
    [(_, text)] = _read(database, segment, [row])
    return text.decode()


def _read(database: Database, segment: Segment, ids: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        batch = ids[start : start + _ROWS_AT_ONCE]
        rows = database.query(_SELECT_ROWS, [*batch, *[None] * (_ROWS_AT_ONCE - len(batch))])
        if len(rows) != len(batch):
            raise DamagedError(database.path) if segment in list_segments(database) else MergedAwayError()
        for row, checksum, data in rows:
            yield row, _verified(database, row, checksum, data)


def _write(connection: sqlite3.Connection, first_row: int, values: Sequence[bytes]) -> None:
    rows = ((row, _checksum(row, data), data) for row, data in enumerate(values, first_row))
    connection.executemany("INSERT OR REPLACE INTO search VALUES (?, ?, ?)", rows)


def _verified(database: Database, row: int, checksum: object, data: object) -> bytes:
    if not isinstance(data, bytes) or checksum != _checksum(row, data):
        raise DamagedError(database.path)
    return data


def _checksum(row: int, data: bytes) -> int:
    # Starting from the row's number also catches sound bytes in the wrong row.
    return zlib.crc32(data, row & 0xFFFFFFFF)
