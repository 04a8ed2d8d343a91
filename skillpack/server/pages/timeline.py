"""The history as one caller may see it: a change to a hidden source makes no row, and gives no row its time."""

import threading
from itertools import groupby
from typing import NamedTuple

from cachetools import LRUCache

from skillpack.errors import DamagedError
from skillpack.server.call import Call
from skillpack.server.pages.paging import Query, Values, paged
from skillpack.snapshots.changes import VERBS, compare
from skillpack.snapshots.history import Kept, Share
from skillpack.snapshots.states import snapshot_id, timestamp
from skillpack.snapshots.view import View

_MOST_NAMED = 8


class Summary(NamedTuple):
    verb: str
    total: int
    names: list[str]


class Row(NamedTuple):
    id: str
    time: str
    shares: list[Share]
    """The sources that moved."""
    dropped: list[str]
    changes: list[Summary]


class Timeline:
    def __init__(self) -> None:
        self._summaries: LRUCache[object, list[Summary]] = LRUCache(512)
        self._comparing = threading.Lock()  # Each comparison holds two whole views in memory.

    def history(self, call: Call, query: Query) -> Values:
        readable = frozenset(standing.source.key for standing in call.snapshot.visible(call.caller.groups))
        kept = [
            one._replace(shares=[share for share in one.shares if call.caller.admin or share.key in readable])
            for one in call.library.publisher.history.snapshots()
        ]
        steps = [[*alike][-1] for _, alike in groupby(kept, _outline)]
        steps = steps[:-1] if steps and not steps[-1].shares else steps
        paging = paged(list(zip(steps, [*steps[1:], None], strict=False)), query)
        views: dict[object, View] = {}
        with self._comparing:
            rows = [self._row(call, step, before, readable, views) for step, before in paging.items]
        return {"paging": paging, "rows": rows}

    def _row(
        self, call: Call, step: Kept, before: Kept | None, readable: frozenset[str], views: dict[object, View]
    ) -> Row:
        id = snapshot_id(share.served for share in step.shares)
        if before is None:
            # Its own start may have been forgotten, which leaves it the time of a hidden source's change.
            return Row(id, timestamp(step.published_at) if call.caller.admin else "", step.shares, [], [])
        moved = [share for share, line in zip(step.shares, _outline(step), strict=True) if line not in _outline(before)]
        dropped = [share.name for share in before.shares if not step.share(share.name)]
        key = _outline(before), _outline(step), readable
        if key not in self._summaries:
            try:
                self._summaries[key] = _summarise(_view(call, before, views), _view(call, step, views), readable)
            except DamagedError:  # It went with a store that was damaged or deleted.
                self._summaries[key] = []
        return Row(id, timestamp(step.published_at), moved, dropped, self._summaries[key])


def _outline(kept: Kept) -> tuple[tuple[str, str, str], ...]:
    return tuple((share.name, share.key, share.served.digest) for share in kept.shares)


def _view(call: Call, kept: Kept, views: dict[object, View]) -> View:
    """Neighbouring rows share a view, so `views` keeps the last one that was an older side."""
    return views.pop(kept.number, None) or views.setdefault(kept.number, call.library.publisher.view_of(kept.shares))


def _summarise(old: View, new: View, readable: frozenset[str]) -> list[Summary]:
    """An admin is told how much changed in every source, and names only from those that it may read."""
    changes, summaries = compare(old, new), []
    for verb in VERBS:
        if held := [one for change in changes if change.verb == verb and (one := change.after or change.before)]:
            names = [one.name for one in held if one.part.key in readable]
            summaries.append(Summary(verb, len(held), names[:_MOST_NAMED]))
    return summaries
