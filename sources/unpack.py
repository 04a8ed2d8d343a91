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

    def unpack(self, file: IO[bytes], name: str) -> Entry:
        members: dict[str, Entry] = {}
        is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
        self._packed += file.seek(0, os.SEEK_END)
        file.seek(0)
        try:
            (self._read_zip if is_zip else self._read_tar)(file, members)
        except _BROKEN:
            raise SourceError(
                f"{name} is not a whole tar or zip archive (cut short, encrypted, or something else): "
                "check the address, and publish the file again"
            ) from None
        return self._store(self._nest(members))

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
        with tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_Header) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                self._files.add(1)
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

    def _read_zip(self, file: IO[bytes], members: dict[str, Entry]) -> None:
        with zipfile.ZipFile(file) as archive:
            listed = archive.infolist()
            self._files.add(len(listed))
            if sum(member.file_size for member in listed) > self._limits.unpacked_size:
                raise exceeded(self._limits, "unpacked_size")
            for member in listed:
                name = member.filename.replace("\\", "/")  # As Windows PowerShell writes them.
                if not name.endswith("/"):
                    mode = member.external_attr >> 16
                    kind = LINK if stat.S_ISLNK(mode) else _kind(mode)
                    members[name] = self._file(kind, member.file_size, partial(archive.open, member))

    def _nest(self, members: dict[str, Entry]) -> _Folder:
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
                    (ascii(name)[1:-1], "the member's path leaves the archive or passes through a link")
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
