"""Keep a source's search index in step with its skills. One writer at a time for each database."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from typing import NamedTuple

from skillpack.snapshots.database import Database
from skillpack.snapshots.search import postings, segments
from skillpack.snapshots.search.segments import Content, Segment

SCHEMA = "CREATE TABLE IF NOT EXISTS search (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);"

_BATCH = 4096  # Skills in one commit. It also bounds the size of a segment, and so the time and memory of a merge.
_GROWTH = 4  # Segments merge until each is this many times the size of the next, which keeps them few.
_MOST_WASTE = 1 / 16  # The share of forgotten skills that a segment may carry before it is rewritten.


class Document(NamedTuple):
    name: str
    description: str
    keywords: str
    body: str


def update_index(database: Database, versions: Collection[str], load: Callable[[str], Document]) -> None:
    """Index the versions that are not indexed yet."""
    missing = set(versions)
    for segment in segments.list_segments(database):
        missing.difference_update(segments.read_versions(database, segment))
    waiting = sorted(missing)
    for start in range(0, len(waiting), _BATCH):
        segments.replace(database, [], _invert(waiting[start : start + _BATCH], load))
    if len(small := _due_for_merging(segments.list_segments(database))) > 1:
        segments.replace(database, small, _merge(database, small))


def prune_index(database: Database, keep: Collection[str]) -> None:
    """Give back the space of other versions, once they fill enough of a segment."""
    kept = set(keep)
    for segment in segments.list_segments(database):
        wasted = segment.size - len(kept.intersection(segments.read_versions(database, segment)))
        if wasted > segment.size * _MOST_WASTE:
            segments.replace(database, [segment], _merge(database, [segment], kept))


def _invert(versions: Sequence[str], load: Callable[[str], Document]) -> Content:
    from skillpack.snapshots.search.impacts import Weigher

    weigher = Weigher()
    entries: defaultdict[str, list[int]] = defaultdict(list)
    for slot, version in enumerate(versions):
        for term, impact in weigher.impacts(*load(version)).items():
            entries[term] += slot, impact
    return _pack(versions, entries)


def _due_for_merging(listed: Sequence[Segment]) -> list[Segment]:
    chosen: list[Segment] = []
    total = 0
    ascending = sorted(listed, key=lambda segment: segment.size)
    for count, segment in enumerate(ascending, 1):
        if total + segment.size > _BATCH:
            break
        if segment.size < total * _GROWTH:
            chosen = ascending[:count]
        total += segment.size
    return chosen


def _merge(database: Database, old: Sequence[Segment], keep: Container[str] | None = None) -> Content:
    versions: list[str] = []
    entries: defaultdict[str, list[int]] = defaultdict(list)
    for segment in old:
        new_slots = {}
        for slot, version in enumerate(segments.read_versions(database, segment)):
            if keep is None or version in keep:
                new_slots[slot] = len(versions)
                versions.append(version)
        if not new_slots:
            continue
        for term, packed in segments.read_all_postings(database, segment):
            for slot, impact in zip(*postings.unpack(packed, segment.size), strict=True):
                if slot in new_slots:
                    entries[term] += new_slots[slot], impact
    return _pack(versions, entries)


def _pack(versions: Sequence[str], entries: Mapping[str, list[int]]) -> Content:
    """Each term's entries are slots and impacts in turn."""
    packed = {term: postings.pack(flat[::2], bytes(flat[1::2]), len(versions)) for term, flat in entries.items()}
    return Content(versions, packed)
