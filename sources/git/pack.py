"""Inflate a pack straight into the object store, so that no pack is kept and none piles up."""

import hashlib
import mmap
import zlib
from collections.abc import Iterator
from typing import IO

from dulwich.errors import ApplyDeltaError
from dulwich.pack import OFS_DELTA, REF_DELTA, apply_delta

from sources.errors import SourceError
from sources.limits import MIB, Limits, Meter, check_expansion, exceeded
from sources.objects import BLOB, OVERSIZE, Objects, hasher, store

_CHECKSUM_SIZE = 20


def inflate(file: IO[bytes], objects: Objects, limits: Limits) -> bool:
    """Dulwich's own reader inflates an object before anyone can look at its size; this one looks first.

    A delta that has no base here, or would be too large, is left out: whoever needs it asks for it whole.
    Returns whether any was left out for its own or its base's size.
    """
    file.flush()
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pack:
            with memoryview(pack) as view:
                whole = hashlib.sha1(view[:-_CHECKSUM_SIZE], usedforsecurity=False).digest() == pack[-_CHECKSUM_SIZE:]
            if not whole or pack[:4] != b"PACK":
                raise ValueError
            return _Reader(pack, objects, limits).read_all()
    except (ValueError, IndexError, KeyError, zlib.error, ApplyDeltaError):
        raise SourceError("the host sent a cut or malformed pack: the next sync tries again") from None


class _Reader:
    def __init__(self, pack: mmap.mmap, objects: Objects, limits: Limits) -> None:
        self._pack, self._objects, self._limits = pack, objects, limits
        self._bytes = Meter(limits, "unpacked_size")
        self._position, self._held = 12, 0
        self._left_out = False
        self._keys: dict[int, bytes] = {}
        self._waiting: dict[int | bytes, list[tuple[int, bytes]]] = {}

    def read_all(self) -> bool:
        count = int.from_bytes(self._pack[8:12])
        if count > self._limits.file_count + 2:
            raise exceeded(self._limits, "file_count")
        for _ in range(count):
            offset = self._position
            kind, size = self._header()
            self._bytes.add(size)
            base = self._base(kind, offset)
            if size > self._limits.file_size:
                self._pass_over(kind, size)
                continue
            self._hold(size)
            if base is None:
                self._keep(offset, kind, b"".join(self._chunks(size)))
            else:
                delta = b"".join(self._chunks(size))
                key = self._keys.get(base) if isinstance(base, int) else base
                if not key or not (stored := self._objects.get(key)):
                    self._waiting.setdefault(base, []).append((offset, delta))
                elif (data := self._apply(stored, delta)) is not None:
                    self._keep(offset, stored[0], data)
        return self._left_out

    def _hold(self, size: int) -> None:
        self._held += size
        check_expansion(self._limits, len(self._pack), self._held)

    def _keep(self, offset: int, kind: int, data: bytes) -> None:
        ready = [(offset, data)]
        while ready:
            offset, data = ready.pop()
            key = self._keys[offset] = store(self._objects, kind, data)
            if self._waiting:
                for later, delta in self._waiting.pop(key, []) + self._waiting.pop(offset, []):
                    if (result := self._apply((kind, data), delta)) is not None:
                        ready.append((later, result))

    def _apply(self, base: tuple[int, bytes], delta: bytes) -> bytes | None:
        size = _result_size(delta)
        self._bytes.add(size)
        if base[0] == OVERSIZE or size > self._limits.file_size:
            self._left_out = True
            return None
        self._hold(size)
        return b"".join(apply_delta(base[1], delta))

    def _pass_over(self, kind: int, size: int) -> None:
        if kind not in (BLOB, OFS_DELTA, REF_DELTA):
            raise exceeded(self._limits, "file_size")
        self._left_out = True
        digest = hasher(BLOB, size)
        for chunk in self._chunks(size):
            digest.update(chunk)
        if kind == BLOB:
            self._objects.put(digest.digest(), OVERSIZE, b"")

    def _header(self) -> tuple[int, int]:
        byte = self._byte()
        kind, size, shift = byte >> 4 & 7, byte & 15, 4
        while byte & 128 and shift < 64:
            byte = self._byte()
            size |= (byte & 127) << shift
            shift += 7
        return kind, size

    def _base(self, kind: int, offset: int) -> int | bytes | None:
        if kind == REF_DELTA:
            self._position += 20
            return self._pack[self._position - 20 : self._position]
        if kind != OFS_DELTA:
            return None
        byte = self._byte()
        distance = byte & 127
        while byte & 128 and distance < offset:
            byte = self._byte()
            distance = (distance + 1) << 7 | byte & 127
        return offset - distance

    def _byte(self) -> int:
        self._position += 1
        return self._pack[self._position - 1]

    def _chunks(self, size: int) -> Iterator[bytes]:
        stream, step = zlib.decompressobj(), min(size + 64, MIB)
        while not stream.eof:
            if not (compressed := stream.unconsumed_tail):
                compressed = self._pack[self._position : self._position + step]
                self._position += len(compressed)
            chunk = stream.decompress(compressed, MIB)
            size -= len(chunk)
            if size < 0 or not (compressed or chunk):
                raise ValueError
            yield chunk
        if size:
            raise ValueError
        self._position -= len(stream.unused_data)


def _result_size(delta: bytes) -> int:
    """The second of the two sizes that open a delta."""
    sizes, size, shift = [], 0, 0
    for byte in delta[:20]:
        size |= (byte & 127) << shift
        shift += 7
        if not byte & 128:
            sizes.append(size)
            size = shift = 0
    return sizes[1]
