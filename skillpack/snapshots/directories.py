"""Skills as real folders: read-only copies in the cache, for scripts to run from."""

import errno
import os
import posixpath
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Container, Iterable
from contextlib import suppress

from skillpack.formats.records import File, Skill
from skillpack.hashing import fingerprint
from skillpack.settings.files import rename
from skillpack.snapshots.database import unusable
from skillpack.snapshots.view import Held

_FOLDER = "skills"
_WRITTEN_AT = 946_684_800  # Any later write shows as another time.
_ON_WINDOWS = os.name == "nt"
_NOT_ON_WINDOWS = re.compile(r"(?i)[:\\]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)")
"""It would take these for a stream, another file's name or a device, and report no error."""


def has_programs(skill: Skill) -> bool:
    """Whether there is more to a skill than Markdown."""
    return not all(file.path.lower().endswith(".md") for file in skill.files + skill.linked)


def place(held: Held, skill: Skill) -> tuple[str, str]:
    """The top of this version's copy, and the skill's folder in it. Linked files lie around it as in the source."""
    top = os.path.join(held.part.catalog.store.folder, _FOLDER, f"{skill.version}-{fingerprint(held.item.path)[:4]}")
    position = held.item.path if skill.linked or skill.plugin_root != "." else ""
    return top, position or skill.name


def materialise(held: Held, skill: Skill) -> str:
    """The folder of this version of a skill."""
    top, inner = place(held, skill)
    shelf, files = os.path.dirname(top), skill.files + skill.linked
    try:
        if not _is_intact(os.path.join(top, inner), files):
            os.makedirs(shelf, exist_ok=True)
            draft = tempfile.mkdtemp(dir=shelf)
            try:
                write_files(draft, inner, held, files, read_only=True)
                if not _is_intact(os.path.join(top, inner), files):  # Another process may have been quicker.
                    remove(top)
                    rename(draft, top)
            except OSError:
                if not _is_intact(os.path.join(top, inner), files):
                    raise
            finally:
                remove(draft)
            for folder, _, _ in os.walk(top):
                os.chmod(folder, 0o500)
    except OSError as error:
        raise unusable(shelf, error) from None
    return os.path.normpath(os.path.join(top, inner))


def _is_intact(folder: str, files: Iterable[File]) -> bool:
    try:
        for file in files:
            status = os.lstat(os.path.normpath(os.path.join(folder, file.path)))
            if (status.st_size, status.st_mtime) != (file.size, _WRITTEN_AT) or not stat.S_ISREG(status.st_mode):
                return False
    except OSError:
        return False
    return True


def write_files(top: str, inner: str, held: Held, files: Iterable[File], *, read_only: bool = False) -> None:
    """Write files from the folder `inner`, and never beyond `top`, which is new and holds no links."""
    for file in files:
        position = posixpath.normpath(posixpath.join(inner, file.path))
        path = os.path.normpath(os.path.join(top, position))
        if not path.startswith(os.path.join(top, "")) or (_ON_WINDOWS and _NOT_ON_WINDOWS.search(position)):
            raise OSError(errno.EINVAL, f"this system cannot hold the name {file.path!r}")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = (0o777 if file.executable else 0o666) & (0o555 if read_only else 0o777)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:  # noqa: B023
            stream.write(held.read(file))
        if read_only:
            os.utime(path, (_WRITTEN_AT, _WRITTEN_AT))


def remove_others(store_folder: str, versions: Container[str]) -> None:
    with suppress(FileNotFoundError):
        for entry in os.scandir(os.path.join(store_folder, _FOLDER)):
            is_draft = entry.name.startswith("tmp") and entry.stat().st_mtime > time.time() - 3600
            if entry.name.partition("-")[0] not in versions and not is_draft:
                remove(entry.path)


def remove(top: str) -> None:
    """Remove a folder, read-only parts and all."""
    for folder, _, files in os.walk(top):
        for path in (folder, *(os.path.join(folder, name) for name in files if _ON_WINDOWS)):
            with suppress(OSError):
                os.chmod(path, 0o700)
    shutil.rmtree(top, ignore_errors=True)
