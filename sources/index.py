"""The well-known discovery index: a list of named downloads, each with its digest."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import msgspec

from sources.adapter import Adapter, Revision
from sources.archive import sha256
from sources.credentials import scrub
from sources.errors import SourceError
from sources.http import Session, downloaded, web_page
from sources.limits import Meter, exceeded
from sources.objects import store_folder
from sources.tree import FOLDER, Entry
from sources.unpack import Unpacker

_AT_ONCE = 8


class _Item(msgspec.Struct):
    name: str = ""
    type: str = ""
    # An entry of a type that is unknown here may give these any shape.
    url: object = ""
    digest: object = ""

    @property
    def label(self) -> str:
        return f"{self.type} {self.digest}"


class _Index(msgspec.Struct):
    skills: list[_Item]


class IndexAdapter(Adapter):
    def fetch(self, previous: Revision | None, wanted: str = "") -> Revision:
        with downloaded(self, previous) as (session, file, validators):
            if validators is None:
                assert previous
                return previous
            revision = f"sha256:{sha256(file)}"
            if previous and previous.id == revision:
                return previous._replace(validators=validators)
            unpacker = Unpacker(self.objects, self.limits)
            items = self._usable(self._parse(file.read(self.limits.file_size + 1)), unpacker.skipped)
            parts = dict(previous.parts if previous else ())
            unchanged = tuple(f"{name}/" for name, item in items.items() if item.label in parts)
            unpacker.skipped += [pair for pair in previous.skipped if pair[0].startswith(unchanged)] if previous else []
            self._download(session, [item for item in items.values() if item.label not in parts], unpacker, parts)
        root = store_folder(self.objects, {name: Entry(FOLDER, parts[item.label]) for name, item in items.items()})
        kept = tuple((item.label, parts[item.label]) for item in items.values())
        return Revision(revision, root.id, self.location.path, "", kept, validators, tuple(unpacker.skipped))

    def _parse(self, data: bytes) -> list[_Item]:
        if len(data) > self.limits.file_size:
            raise exceeded(self.limits, "file_size")
        try:
            items = msgspec.json.decode(data.decode("utf-8-sig"), type=_Index).skills
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            if data.lstrip().startswith(b"<"):
                raise web_page(self.location.url, "an index") from None
            raise SourceError(f"{self.location.url} is not a valid index ({error}): tell its owner") from None
        Meter(self.limits, "file_count").add(len(items))
        return items

    def _usable(self, items: list[_Item], skipped: list[tuple[str, str]]) -> dict[str, _Item]:
        usable: dict[str, _Item] = {}
        for item in items:
            if item.type not in ("skill-md", "archive"):
                skipped.append((scrub(item.name), f"the index entry's type {scrub(item.type)!r} is unknown"))
            elif not re.fullmatch(r"\w[\w.-]{0,199}", item.name) or item.name in usable:
                skipped.append((scrub(item.name), "the index entry's name is invalid or repeated"))
            else:
                usable[item.name] = item
        return usable

    def _download(self, session: Session, items: list[_Item], unpacker: Unpacker, parts: dict[str, bytes]) -> None:
        def get(item: _Item) -> IO[bytes]:
            file = self.temporary_file()
            try:
                session.download(str(item.url), file)
            except SourceError as error:
                raise SourceError(f"cannot get {item.name}: {error}", error.retry_after) from None
            if f"sha256:{sha256(file)}" != str(item.digest).lower():
                raise SourceError(
                    f"{item.name} does not match its digest in {self.location.url}: "
                    "the next sync tries again; if it persists, tell the index's owner"
                )
            return file

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for start in range(0, len(items), 4 * _AT_ONCE):  # In batches, to bound the open files.
                batch = items[start : start + 4 * _AT_ONCE]
                for item, file in zip(batch, pool.map(get, batch), strict=True):
                    with file:
                        parts[item.label] = self._store(item, file, unpacker).id

    def _store(self, item: _Item, file: IO[bytes], unpacker: Unpacker) -> Entry:
        if item.type == "archive":
            return unpacker.unpack(file, item.name, f"{item.name}/")
        return store_folder(self.objects, {"SKILL.md": unpacker.plain(file)})
