"""One revision of one source, as read: a short line for each skill in memory, and the rest in the store."""

from functools import cached_property

from skillpack.formats.records import Command, Diagnostic, File, Item, Record, Skill
from skillpack.snapshots.store import Store, record_key


class Manifest(Record):
    skills: list[Item]
    commands: list[Item]
    copies: list[Item]
    headlines: list[Diagnostic]
    """The first few diagnostics about things that are not served."""
    diagnostics: bytes
    """The key of them all."""


class Catalog:
    def __init__(self, store: Store, key: str) -> None:
        self.store, self.key = store, key

    @cached_property
    def manifest(self) -> Manifest:
        return self.store.load(bytes.fromhex(self.key), Manifest)

    @cached_property
    def by_path(self) -> dict[str, Item]:
        return {item.path: item for item in self.manifest.copies + self.manifest.skills}

    @cached_property
    def bare(self) -> "Catalog":
        """Reads the same records, and holds no manifest in memory."""
        return Catalog(self.store, self.key)

    def diagnostics(self) -> list[Diagnostic]:
        return self.store.load(self.manifest.diagnostics, list[Diagnostic])

    def has(self, version: str) -> bool:
        """The history outlives a store that was replaced. Reading what went with it would pass for new damage."""
        return self.store.has(record_key(version))

    def skill(self, version: str) -> Skill:
        return self.store.load(record_key(version), Skill)

    def command(self, version: str) -> Command:
        return self.store.load(record_key(version), Command)

    def read(self, file: File) -> bytes:
        return self.store.require(file.key)
