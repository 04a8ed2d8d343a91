"""Where things lie in the cache. Names are short hashes, for Windows' sake and so that no address shows."""

import os
import stat
import zlib

from skillpack.errors import CacheError, DamagedError
from skillpack.hashing import fingerprint
from skillpack.settings.model import Source
from skillpack.snapshots.database import FORMAT, unusable
from sources.limits import Limits

_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # Tells backup tools, and our folder adapter, to pass by.


def root(cache_dir: str) -> str:
    """The folder of this format, made if need be, and private to this user."""
    folder = os.path.join(cache_dir, f"v{FORMAT}")
    tag = os.path.join(folder, "CACHEDIR.TAG")
    try:
        if not os.path.exists(tag):
            os.makedirs(cache_dir, 0o700, exist_ok=True)
            if not os.listdir(cache_dir) and _is_ours(os.stat(cache_dir)):
                os.chmod(cache_dir, stat.S_IMODE(os.stat(cache_dir).st_mode) & 0o700)
            os.makedirs(folder, 0o700, exist_ok=True)
            with open(tag, "w") as file:
                file.write(_TAG)
        status = os.stat(folder)
        if not _is_ours(status):
            raise CacheError(f"the cache at {folder} belongs to another user: name your own with --cache-dir")
        if os.name == "posix" and status.st_mode & 0o077:
            os.chmod(folder, status.st_mode & 0o700)
    except OSError as error:
        raise unusable(cache_dir, error) from None
    return folder


def _is_ours(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def store_name(source: Source, limits: Limits) -> str:
    """Each location has a store of its own, so no source can name its way to another's objects."""
    return fingerprint(source.location.identity, limits.file_size)[:16]


def store_file(cache_root: str, store: str) -> str:
    return os.path.join(cache_root, store, "store.db")


def seal(data: bytes) -> bytes:
    """SQLite does not notice a changed byte inside a value; this checksum does."""
    return zlib.crc32(data).to_bytes(4) + data


def unseal(sealed: object, path: str) -> bytes:
    if not isinstance(sealed, bytes) or zlib.crc32(data := sealed[4:]).to_bytes(4) != sealed[:4]:
        raise DamagedError(path)
    return data
