"""A snapshot, and the part of it that one caller sees."""

import posixpath
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from skillpack.formats.records import Command, File, Item, Skill
from skillpack.formats.slugs import unused
from skillpack.settings.model import Settings
from skillpack.snapshots.catalog import Catalog
from skillpack.snapshots.states import Standing, snapshot_id, stamp

if TYPE_CHECKING:
    from skillpack.snapshots.search.ranking import Searcher

_MOST_VIEWS = 16


class Part(NamedTuple):
    """One source's share of a snapshot."""

    source: str
    key: str
    catalog: Catalog


class Held(Struct, gc=False):
    """A skill or a command under the name that a view gives it."""

    name: str
    item: Item
    part: Part

    def skill(self) -> Skill:
        return self.part.catalog.skill(self.item.version)

    def command(self) -> Command:
        return self.part.catalog.command(self.item.version)

    def read(self, file: File) -> bytes:
        return self.part.catalog.read(file)

    def body(self, skill: Skill) -> str:
        return self.read(skill.files[0])[skill.body_start :].decode()


class View:
    """Names are settled here, so a source that is not in the view has no effect on it."""

    def __init__(self, id: str, parts: Sequence[Part]) -> None:
        self.id, self.parts = id, parts

    @cached_property
    def skills(self) -> dict[str, Held]:
        return _settle([(part, part.catalog.manifest.skills) for part in self.parts])

    @cached_property
    def commands(self) -> dict[str, Held]:
        return _settle([(part, part.catalog.manifest.commands) for part in self.parts])

    @cached_property
    def listed(self) -> list[Held]:
        """The skills that a model may pick by itself."""
        return [held for held in self.skills.values() if not held.item.manual]

    @cached_property
    def prompts(self) -> dict[str, Held]:
        """Commands, and the skills that only a person may invoke."""
        prompts = dict(self.commands)
        for held in self.skills.values():
            if held.item.manual:
                name = f"skill/{held.item.name}" if held.name in self.commands else held.name
                prompts[unused(name, prompts.__contains__)] = held
        return dict(sorted(prompts.items()))

    def find(self, name: str) -> Held | None:
        """A skill by its name. The one that has a bare name answers to its qualified ones too."""
        if held := self.skills.get(name):
            return held
        qualifier, _, bare = name.rpartition("/")
        held = self.skills.get(bare)
        return held if held and qualifier and qualifier in (held.part.source, held.item.qualifier) else None

    def file_near(self, held: Held, path: str) -> tuple[Held, File] | None:
        """A file of another skill in the same source, by its place in the tree as seen from `held`."""
        if not path.startswith("../"):  # Its own files are those of its own version, and no others.
            return None
        position = folder = posixpath.normpath(posixpath.join(held.item.path, path))
        while folder and not position.startswith(("../", "/")):
            folder = posixpath.dirname(folder)
            if item := held.part.catalog.by_path.get(folder):
                other, inner = Held(held.name, item, held.part), position[len(folder) :].lstrip("/")
                if file := next((file for file in other.skill().files if file.path == inner), None):
                    return other, file
        return None

    @cached_property
    def searcher(self) -> "Searcher":
        """Raises NotIndexedError until the worker has indexed the view."""
        from skillpack.snapshots.search.ranking import Searcher

        versions: dict[str, dict[str, str]] = {part.source: {} for part in self.parts}
        for held in self.listed:
            versions[held.part.source][held.name] = held.item.version
        return Searcher([(part.catalog.store.database, versions[part.source]) for part in self.parts])


def _settle(shares: list[tuple[Part, list[Item]]]) -> dict[str, Held]:
    """A later source wins a contested name. The loser is qualified by its source."""
    named: dict[str, Held] = {}
    losers = []
    for part, items in reversed(shares):
        for item in items:
            if (name := item.served_name) in named:
                losers.append((part, item))
            else:
                named[name] = Held(name, item, part)
    for part, item in losers:
        name = _qualified(f"{part.source}-{item.qualifier}" if item.displaced else part.source, item.name, named)
        named[name] = Held(name, item, part)
    return {name: named[name] for name in sorted(named)}


def _qualified(qualifier: str, name: str, taken: Collection[str]) -> str:
    return f"{unused(qualifier, lambda option: f'{option}/{name}' in taken)}/{name}"


class Snapshot:
    """Everything that a reply may depend on. It never changes; the library swaps it for another."""

    def __init__(self, settings: Settings, standings: Sequence[Standing], catalogs: dict[str, Catalog]) -> None:
        self.settings, self.standings, self.catalogs = settings, standings, catalogs
        self.id = snapshot_id(standing.served for standing in standings)
        self.stamp = stamp(settings, standings)
        self._views: dict[tuple[Part, ...], View] = {}

    def visible(self, groups: Collection[str] | None) -> list[Standing]:
        """The one filter behind every surface. `None` stands for a caller to whom groups do not apply."""
        return [
            standing
            for standing in self.standings
            if groups is None or not standing.source.groups or any(name in groups for name in standing.source.groups)
        ]

    def view(self, groups: Collection[str] | None = None) -> View:
        standings = [standing for standing in self.visible(groups) if standing.served]
        parts = tuple(Part(one.name, one.source.key, self.catalogs[one.name]) for one in standings)
        if (view := self._views.get(parts)) is None:
            view = View(snapshot_id(one.served for one in standings), parts)
            self._views = dict([*self._views.items(), (parts, view)][-_MOST_VIEWS:])
        return view

    def inherit(self, previous: "Snapshot") -> None:
        """Take over the views that have not changed, with all that they have worked out."""
        current = {(one.name, one.source.key, self.catalogs[one.name]) for one in self.standings if one.served}
        self._views = {parts: view for parts, view in previous._views.items() if current.issuperset(parts)}
