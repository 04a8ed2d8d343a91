"""Keep a folder of plain skills in step with a snapshot, without ever touching what someone else put there."""

import ctypes
import errno
import hashlib
import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from skillpack.errors import UsageError
from skillpack.settings.files import read_text, rename, write_text
from skillpack.snapshots import directories
from skillpack.snapshots.view import Held, Snapshot

RECORD = ".skillpack-export.json"
_DRAFT = ".skillpack-draft-"
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EEXIST)  # The last, where case is ignored.
Digests = dict[str, list[str]]
"""For each path, the content that an export has put there or was about to."""


@dataclass
class Report:
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: int = 0
    kept: dict[str, str] = field(default_factory=dict)
    """Folders that were left alone, and why."""
    failed: dict[str, str] = field(default_factory=dict)
    """Skills with a file whose name this disk refuses, and its reason."""
    incomplete: dict[str, list[str]] = field(default_factory=dict)
    """For each folder that was written, the files outside it that its skill links to."""


def folder_name(name: str) -> str:
    """No skill's own name holds two hyphens in a row."""
    return name.replace("/", "--")


def export(snapshot: Snapshot, out: str) -> Report:
    try:
        os.makedirs(out, exist_ok=True)
        return _Export(snapshot, out).run()
    except OSError as error:
        raise UsageError(f"cannot export to {error.filename or out} ({error.strerror}). Check --out.") from None


class _Export:
    def __init__(self, snapshot: Snapshot, out: str) -> None:
        self._out, self._report = out, Report()
        self._skills = {folder_name(name): held for name, held in snapshot.view().skills.items()}
        # A source's name alone would not do: a default one depends on the order of the sources.
        self._origins = {one.name: one.source.origin for one in snapshot.standings if one.served}
        self._is_whole = len(self._origins) == len(snapshot.standings)
        self._record, self._sources = self._read_record()

    def run(self) -> Report:
        for leftover in Path(self._out).glob(f"{_DRAFT}*"):
            directories.remove(str(leftover))
        wanted = {name: _digests(held) for name, held in self._skills.items()}
        due = [name for name in wanted if self._needs_writing(name, wanted[name])]
        # Recorded first, so that whichever content a crash leaves behind is still known to be ours.
        earlier = dict(self._record)
        for name in due:
            before = earlier.get(name, {})
            both = {path: sorted({*before.get(path, ()), one}) for path, one in wanted[name].items()}
            self._record[name] = before | both
        gone = [name for name in self._record if name not in wanted and not self._waits(name)]
        sources = {name: self._origins[held.part.source] for name, held in self._skills.items() if name in self._record}
        moved = {name: one for name, one in sources.items() if one != self._sources.get(name) and not self._waits(name)}
        self._sources |= moved | {name: sources[name] for name in due}
        if due or moved:
            self._write_record()
        for name in due:
            if files := self._write(name, wanted[name]) or earlier.get(name):
                self._record[name] = files
            else:
                del self._record[name]
        for name in gone:
            if self._inspect(name) is not None:
                self._replace(name, None)
                del self._record[name]
                self._report.removed.append(name)
        if due or gone:
            self._write_record()
        return self._report

    def _needs_writing(self, name: str, wanted: dict[str, str]) -> bool:
        present = self._inspect(name)
        self._report.unchanged += present == wanted
        return present is not None and present != wanted and not (present and self._waits(name))

    def _waits(self, name: str) -> bool:
        """While a source is missing, its skills would go, and a name that it had won would pass to another's skill."""
        if self._is_whole:
            return False
        bare = name.rpartition("--")[2]
        has_moved_up = name not in self._skills and bare in self._skills
        return has_moved_up or self._sources.get(name) not in self._origins.values()

    def _write(self, name: str, digests: dict[str, str]) -> Digests | None:
        try:
            self._replace(name, held := self._skills[name])
        except OSError as error:
            if error.errno not in _BAD_NAME:
                raise
            self._report.failed[name] = str(error.strerror)
            return None
        self._report.written.append(name)
        if linked := held.skill().linked:
            self._report.incomplete[name] = [file.path for file in linked]
        return {path: [digest] for path, digest in digests.items()}

    def _inspect(self, name: str) -> dict[str, str] | None:
        """What is in a skill's folder now, or None if any of it is not ours."""
        top, ours = os.path.join(self._out, name), self._record.get(name)
        if not os.path.lexists(top):
            return {}
        if ours is None or os.path.islink(top) or not os.path.isdir(top):
            self._report.kept[name] = "it was not written by skillpack"
            return None
        present = {}
        for folder, folders, files in os.walk(top):
            folders[:] = [inner for inner in folders if inner != "__pycache__"]
            for file in files + [inner for inner in folders if os.path.islink(os.path.join(folder, inner))]:
                real = Path(folder, file)
                path = real.relative_to(top).as_posix()
                if file in (".DS_Store", "Thumbs.db"):
                    continue
                if path not in ours or real.is_symlink() or not real.is_file():
                    self._report.kept[name] = f"{path} was added since the export"
                    return None
                present[path] = _digest(hashlib.sha256(real.read_bytes()).digest(), bool(real.stat().st_mode & 0o100))
                if present[path][:64] not in (digest[:64] for digest in ours[path]):
                    self._report.kept[name] = f"{path} was edited since the export"
                    return None
        return present

    def _replace(self, name: str, held: Held | None) -> None:
        draft, target = tempfile.mkdtemp(dir=self._out, prefix=_DRAFT), os.path.join(self._out, name)
        try:
            new = os.path.join(draft, "new")
            if held:
                directories.write_files(draft, "new", held, held.skill().files)
            if os.path.lexists(target):
                if held and _exchange(new, target):
                    return
                rename(target, os.path.join(draft, "old"))
            if held:
                rename(new, target)
        finally:
            directories.remove(draft)

    def _read_record(self) -> tuple[dict[str, Digests], dict[str, str]]:
        """Each folder's files, and its source's origin."""
        path = os.path.join(self._out, RECORD)
        if not os.path.exists(path):
            return {}, {}
        try:
            record = json.loads(read_text(path, "export record"))
            skills = {name: dict(files) for name, files in record["skills"].items() if re.fullmatch(r"\w[\w.-]*", name)}
            return skills, dict(record.get("sources", {}))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{path} is damaged. Delete it, and the skills that were exported beside it.") from None

    def _write_record(self) -> None:
        sources = {name: source for name, source in self._sources.items() if name in self._record}
        write_text(
            os.path.join(self._out, RECORD), json.dumps({"version": 1, "skills": self._record, "sources": sources})
        )


def _digests(held: Held) -> dict[str, str]:
    return {file.path: _digest(file.sha256, file.executable) for file in held.skill().files}


def _digest(sha256: bytes, executable: bool) -> str:
    return sha256.hex() + ("x" if executable and os.name == "posix" else "")


def _exchange(one: str, other: str) -> bool:
    """Swap two folders in one step, where the system can, so that a reader never finds the skill missing."""
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    call = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return call is not None and call(here, os.fsencode(one), here, os.fsencode(other), exchange) == 0
