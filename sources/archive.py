"""Tar and zip files, at an address or on disk."""

import hashlib
import os
from typing import IO

from sources.adapter import Adapter, Revision
from sources.errors import SourceError
from sources.limits import Meter
from sources.objects import parse_folder
from sources.tree import FOLDER, Entry
from sources.unpack import Unpacker


class ArchiveAdapter(Adapter):
    def fetch(self, previous: Revision | None, wanted: str = "") -> Revision:
        if self.location.is_http:
            return self._download(previous)
        try:
            file = open(self.location.address, "rb")  # noqa: SIM115
        except OSError as error:
            raise SourceError(f"cannot open {self.location.url} ({error.strerror}): check the path") from None
        with file:
            status = os.fstat(file.fileno())
            validators = (("stat", f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"),)
            if previous and previous.validators == validators:
                return previous
            Meter(self.limits, "download_size").add(status.st_size)
            return self._read(file, previous)._replace(validators=validators)

    def _download(self, previous: Revision | None) -> Revision:
        from sources.http import downloaded, web_page

        with downloaded(self, previous) as (_, file, validators):
            if validators is None:
                assert previous
                return previous
            if file.read(256).lstrip().startswith(b"<"):
                raise web_page(self.location.url, "an archive")
            file.seek(0)
            return self._read(file, previous)._replace(validators=validators)

    def _read(self, file: IO[bytes], previous: Revision | None) -> Revision:
        digest = sha256(file)
        if self.location.ref not in ("", f"sha256={digest}"):
            raise SourceError(
                f"{self.location.url} does not match its pin: its sha256 is {digest}. "
                "If you trust the new content, pin that"
            )
        if previous and previous.id == f"sha256:{digest}":
            return previous
        self.progress("unpacking")
        unpacker = Unpacker(self.objects, self.limits)
        root = self._unwrap(unpacker.unpack(file, self.location.url))
        return Revision(f"sha256:{digest}", root.id, self.location.path, skipped=tuple(unpacker.skipped))

    def _unwrap(self, root: Entry) -> Entry:
        top = self._list(root)
        if not top:
            raise SourceError(f"{self.location.url} is an empty archive: publish one that holds the files")
        name, only = next(iter(top.items()))
        if len(top) > 1 or only.kind != FOLDER:
            return root
        first = self.location.path.partition("/")[0]
        is_content = name in self.landmarks or name == first
        return root if is_content and name not in self._list(only) else only

    def _list(self, folder: Entry) -> dict[str, Entry]:
        return dict(parse_folder(self.objects.require(folder.id)))


def sha256(file: IO[bytes]) -> str:
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
