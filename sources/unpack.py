"""Store a tar or zip file's members as a tree. Nothing is ever extracted to disk."""

import lzma
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Self

from sources.errors import SourceError
from sources.limits import MIB, Limits, Meter, check_expansion, exceeded
from sources.objects import BLOB, OVERSIZE, Objects, store, store_folder
from sources.tree import EXECUTABLE, FILE, LINK, UNSAFE, Entry, is_litter

_Folder = dict[str, "Entry | _Folder"]
_BROKEN = (
    tarfile.TarError,
    zipfile.BadZipFile,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
    IndexError,
    struct.error,
)
_MEMBER_COST = 2048  # A header is slow to parse, so even an empty member counts towards the expansion limit.
_MANY_MEMBERS = 10_000
_EXTENSIONS = (tarfile.XHDTYPE, tarfile.XGLTYPE, b"X", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class _Header(tarfile.TarInfo):
    """tarfile reads an extended header whole, whatever size it claims, and takes a cut one for the archive's end."""

    def _proc_member(self, tar: tarfile.TarFile) -> Self:  # tarfile's hook for subclasses. Not all call `frombuf`.
        if self.type in _EXTENSIONS and not 0 <= self.size <= MIB:
            raise tarfile.ReadError
        try:
            return super()._proc_member(tar)  # type: ignore[misc, no-any-return]
        except tarfile.HeaderError:
            raise tarfile.ReadError from None


class Unpacker:
    """The limits hold for all the archives that one unpacker reads, together."""

    def __init__(self, objects: Objects, limits: Limits) -> None:
        self._objects, self._limits = objects, limits
        self._bytes, self._files = Meter(limits, "unpacked_size"), Meter(limits, "file_count")
        self._packed = self._kept = 0
        self.skipped: list[tuple[str, str]] = []

    def unpack(self, file: IO[bytes], name: str, place: str = "") -> Entry:
        """`place` goes before the names in `skipped`."""
        members: dict[str, Entry] = {}
        is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
        self._packed += file.seek(0, os.SEEK_END)
        file.seek(0)
        try:
            (self._read_zip if is_zip else self._read_tar)(file, members)
        except _BROKEN as error:
            if is_zip and isinstance(error, UnicodeDecodeError):
                raise SourceError(
                    f"{name} has a file name that is not UTF-8: rename it, or publish a .tar.gz"
                ) from None
            raise SourceError(
                f"{name} is not a whole tar or zip archive (cut short, encrypted, or something else): "
                "check the address, and publish the file again"
            ) from None
        return self._store(self._nest(members, place))

    def plain(self, file: IO[bytes]) -> Entry:
        """A download that is itself the file."""
        self._packed += (size := os.fstat(file.fileno()).st_size)
        return self._file(FILE, size, lambda: file)

    def _file(self, kind: int, size: int, open_member: Callable[[], IO[bytes] | None]) -> Entry:
        self._bytes.add(size)
        if size > self._limits.file_size:
            return Entry(kind, _store_marker(self._objects))
        self._keep(size)
        stream = open_member()
        return Entry(kind, store(self._objects, BLOB, stream.read(size + 1) if stream else b""))

    def _keep(self, size: int) -> None:
        self._kept += size
        check_expansion(self._limits, self._packed, self._kept)

    def _read_tar(self, file: IO[bytes], members: dict[str, Entry]) -> None:
        count_ahead_at = self._files.total + _MANY_MEMBERS
        with tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_Header) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                self._files.add(1)
                if self._files.total == count_ahead_at:
                    self._count_ahead(tar)
                self._keep(_MEMBER_COST + len(member.name))
                if member.size < 0 or tar.offset < member.offset_data:
                    raise tarfile.ReadError
                # Headers count too, and so does the data of a member that is passed over.
                self._bytes.add((member.offset_data if member.isreg() else tar.offset) - member.offset)
                if member.isreg():
                    members[member.name] = self._file(_kind(member.mode), member.size, partial(tar.extractfile, member))
                elif member.issym():
                    target = member.linkname.encode("utf-8", "surrogateescape")
                    members[member.name] = Entry(LINK, store(self._objects, BLOB, target))
                elif not member.isdir():
                    earlier = members.get(member.linkname) if member.islnk() else None
                    members[member.name] = earlier or Entry(UNSAFE, bytes(20))
            # tarfile takes a cut or garbled header for the end, and stops before the compressor's checksum.
            while padding := tar.fileobj.read(MIB):
                self._bytes.add(len(padding))
                if padding.strip(b"\0"):
                    raise tarfile.ReadError
            if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError

    def _count_ahead(self, tar: tarfile.TarFile) -> None:
        """Refuse too many members before tarfile has parsed them, which takes ten times as long as stepping over them.

        Anything unusual ends the count and is left to tarfile, which finds its own place again.
        """
        stream, offset, count = tar.fileobj, tar.offset, 0
        while offset < self._limits.unpacked_size:
            stream.seek(offset)
            chunk, place = stream.read(MIB), 0
            while place < len(chunk):
                size, kind = chunk[place + 124 : place + 136].strip(b" \0"), chunk[place + 156 : place + 157]
                if not size or size.strip(b"01234567"):
                    return
                count += kind not in _EXTENSIONS
                place += tarfile.BLOCKSIZE + (int(size, 8) + 511 & ~511)
            if not place:
                return
            offset += place
            Meter(self._limits, "file_count").add(self._files.total + count)
            check_expansion(self._limits, self._packed, self._kept + count * _MEMBER_COST)

    def _read_zip(self, file: IO[bytes], members: dict[str, Entry]) -> None:
        # zipfile has no public way to ask for the count before it has parsed every entry.
        if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
            Meter(self._limits, "file_count").add(end[zipfile._ECD_ENTRIES_TOTAL])  # type: ignore[attr-defined]
        # macOS and Info-ZIP write UTF-8 names without the flag that says so.
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            listed = archive.infolist()
            self._files.add(len(listed))
            if sum(member.file_size for member in listed) > self._limits.unpacked_size:
                raise exceeded(self._limits, "unpacked_size")
            for member in listed:
                name = member.filename.replace("\\", "/")  # As Windows PowerShell writes them.
                if not name.endswith("/") and not stat.S_ISDIR(mode := member.external_attr >> 16):
                    kind = LINK if stat.S_ISLNK(mode) else _kind(mode)
                    members[name] = self._file(kind, member.file_size, partial(archive.open, member))

    def _nest(self, members: dict[str, Entry], place: str) -> _Folder:
        top: _Folder = {}
        for name, entry in members.items():
            segments = [segment for segment in name.split("/") if segment not in ("", ".")]
            if len(segments) > self._limits.depth + 2:
                raise exceeded(self._limits, "depth")
            if any(map(is_litter, segments)):
                continue
            folder: Entry | _Folder | None = None
            if segments and ".." not in segments and not name.startswith("/"):
                folder = top
                for segment in segments[:-1]:
                    folder = folder.setdefault(segment, {}) if isinstance(folder, dict) else None
            if isinstance(folder, dict) and not isinstance(folder.get(segments[-1]), dict):
                folder[segments[-1]] = entry
            else:
                self.skipped.append(
                    (place + ascii(name)[1:-1], "the member's path leaves the archive or passes through a link")
                )
        return top

    def _store(self, folder: _Folder) -> Entry:
        entries = {name: self._store(item) if isinstance(item, dict) else item for name, item in folder.items()}
        return store_folder(self._objects, entries)


def _store_marker(objects: Objects) -> bytes:
    objects.put(key := b"oversize".ljust(20), OVERSIZE, b"")
    return key


def _kind(mode: int) -> int:
    return EXECUTABLE if mode & stat.S_IXUSR else FILE
