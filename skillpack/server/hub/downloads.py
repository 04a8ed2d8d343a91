"""Downloads that take long to make: built once, off the loop, into files that have no name."""

import asyncio
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from cachetools import LRUCache

from skillpack.snapshots.database import unusable

Writer = Callable[[IO[bytes]], None]
_MOST_KEPT = 16
_PIECE = 256 << 10


class Download:
    """Its file goes with the last response that reads it, or with the process, however that ends."""

    def __init__(self, folder: str, write: Writer) -> None:
        try:
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            write(self._file)
            self._file.flush()
        except OSError as error:
            raise unusable(folder, error) from None
        self.size = self._file.tell()
        self._mutex = threading.Lock()

    def pieces(self) -> Iterator[bytes]:
        for start in range(0, self.size, _PIECE):
            with self._mutex:
                self._file.seek(start)
                piece = self._file.read(_PIECE)
            yield piece


class Downloads:
    def __init__(self) -> None:
        self._kept: LRUCache[object, tuple[str, Download]] = LRUCache(_MOST_KEPT)
        self._building = asyncio.Lock()

    async def get(self, slot: object, tag: str, folder: str, write: Writer) -> Download:
        """A slot keeps only its latest download. One is built at a time, and all who want it wait for that."""
        if download := self._held(slot, tag):
            return download
        async with self._building:
            if not (download := self._held(slot, tag)):
                download = await asyncio.to_thread(Download, folder, write)
                self._kept[slot] = tag, download
            return download

    def _held(self, slot: object, tag: str) -> Download | None:
        kept = self._kept.get(slot)
        return kept[1] if kept and kept[0] == tag else None
