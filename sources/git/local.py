"""A repo on this machine, read in place: packing its objects only to unpack them would double the work."""

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dulwich.errors import ApplyDeltaError, ChecksumMismatch, FileFormatException, NotGitRepository
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from sources.adapter import Adapter
from sources.errors import SourceError
from sources.git.remote import UnavailableError, unsupported_ids
from sources.limits import Meter, exceeded
from sources.objects import BLOB, COMMIT, OVERSIZE, TAG, parse_folder, pointee
from sources.tree import FOLDER

_DAMAGE = (
    *(ApplyDeltaError, ChecksumMismatch, FileFormatException),
    *(AssertionError, OSError, ValueError, struct.error, zlib.error),
)


class LocalRemote:
    sends_blobs = lost_blobs = False

    def __init__(self, path: str, adapter: Adapter) -> None:
        try:
            self._repo: Any = Repo(path)
        except (NotGitRepository, OSError):
            raise SourceError(f"{path} is not a git repository: check the path, or drop file:// for a folder") from None
        except (UnsupportedExtension, UnsupportedVersion) as error:
            raise SourceError(
                f"{path} uses a git format that is not supported ({error}): serve it as a folder"
            ) from None
        except _DAMAGE:
            raise _damaged(path) from None
        if self._repo.object_format.name != "sha1":
            raise unsupported_ids()
        self._adapter = adapter
        self._bytes = Meter(adapter.limits, "unpacked_size")

    def close(self) -> None:
        self._repo.close()

    def refs(self, prefixes: Sequence[str]) -> dict[str, str]:
        found = {}
        try:
            for name, key in self._repo.get_refs().items():
                if (text := name.decode("utf-8", "replace")).startswith(tuple(prefixes)):
                    found[text] = key.decode()
                    with suppress(KeyError):  # A missing object is reported if it is ever asked for.
                        found[text + "^{}"] = self._repo.get_peeled(name).decode()
        except _DAMAGE:
            raise _damaged(self._adapter.location.url) from None
        return found

    def fetch(self, wants: Sequence[str], *, have: str = "", commit: bool = False, blobs: bool = True) -> None:
        for want in wants:
            self._copy(bytes.fromhex(want), 0)

    def _copy(self, key: bytes, depth: int) -> None:
        """Copies an object after the trees below it, so one that is here is whole. Blobs come when asked for."""
        objects, limits = self._adapter.objects, self._adapter.limits
        if depth > limits.depth + 64:
            raise exceeded(limits, "depth")
        try:
            kind, data = self._repo.object_store.get_raw(key)
        except KeyError:
            raise UnavailableError(
                f"{self._adapter.location.url} has no object {key.hex()}: "
                "run git fsck there, or if it is a partial clone, give its remote's address"
            ) from None
        except _DAMAGE:
            raise _damaged(self._adapter.location.url) from None
        self._bytes.add(len(data))
        if kind in (COMMIT, TAG):
            self._copy(pointee(data), depth + 1)
        elif kind != BLOB:
            for _, entry in parse_folder(data):
                if entry.kind == FOLDER and not objects.has(entry.id):
                    self._copy(entry.id, depth + 1)
        elif len(data) > limits.file_size:
            kind, data = OVERSIZE, b""
        objects.put(key, kind, data)


def _damaged(path: str) -> SourceError:
    return SourceError(f"the repo at {path} is damaged or unreadable: see what `git fsck` says there")
