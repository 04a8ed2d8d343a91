"""What differs between two views."""

import difflib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from skillpack.formats.records import File
from skillpack.snapshots.view import Held, View

Verb = Literal["added", "removed", "changed"]
VERBS: tuple[Verb, ...] = ("added", "removed", "changed")
_LONGEST_PATCHED = 1 << 20


class Change(NamedTuple):
    kind: Literal["skill", "command"]
    name: str
    before: Held | None
    after: Held | None

    @property
    def verb(self) -> Verb:
        return "added" if not self.before else "changed" if self.after else "removed"

    def patch(self) -> str:
        """A unified diff of its files."""
        before, after = self._files(self.before), self._files(self.after)
        paths = sorted(before.keys() | after.keys())
        return "".join(line for path in paths for line in self._file_patch(path, before.get(path), after.get(path)))

    def _files(self, held: Held | None) -> dict[str, File]:
        if held is None:
            return {}
        if self.kind == "command":
            return {f"{self.name}.md": held.command().file}
        skill = held.skill()
        return {f"{self.name}/{file.path}": file for file in skill.files + skill.linked}

    def _file_patch(self, path: str, old: File | None, new: File | None) -> Iterator[str]:
        if old and new and old.executable != new.executable:
            yield f"{path} is {'now' if new.executable else 'no longer'} executable\n"
        if old and new and old.sha256 == new.sha256:
            return
        data = [held.read(file) if held and file else b"" for held, file in ((self.before, old), (self.after, new))]
        if any(b"\0" in side or len(side) > _LONGEST_PATCHED for side in data):
            yield f"Binary or very large file {path} differs\n"
            return
        old_lines, new_lines = ([line.decode("utf-8", "replace") for line in side.splitlines(True)] for side in data)
        names = f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null"
        for line in difflib.unified_diff(old_lines, new_lines, *names):
            yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"


def compare(old: View, new: View) -> list[Change]:
    return [*_compare("skill", old.skills, new.skills), *_compare("command", old.commands, new.commands)]


def _compare(kind: Literal["skill", "command"], old: dict[str, Held], new: dict[str, Held]) -> Iterator[Change]:
    for name, after in new.items():
        before = old.get(name)
        if before is None or before.item.version != after.item.version:
            yield Change(kind, name, before, after)
    yield from (Change(kind, name, old[name], None) for name in sorted(old.keys() - new.keys()))
