"""Tell a client which of its own lists a swap has changed."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cachetools import LRUCache
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
    ToolsListChanged,
)

from skillpack.errors import CacheError
from skillpack.server import overview, uris
from skillpack.server.call import Call
from skillpack.server.replies import Caller, Ticket
from skillpack.server.service import Service
from skillpack.settings.model import Token
from skillpack.snapshots.library import Library
from skillpack.snapshots.view import Snapshot

Marks = dict[ServerEvent, object]
"""For each event, a value that changes when the event is due."""
LIST_EVENTS: dict[str, ServerEvent] = {
    "tools/list": ToolsListChanged(),
    "resources/list": ResourcesListChanged(),
    "prompts/list": PromptsListChanged(),
}
_LATE_LISTENER_SECONDS = 5
_MOST_MARKS = 1024


class Given(NamedTuple):
    """The list that callers with one view were last given."""

    mark: object
    since: float
    """When the one that they were given before it went out of date."""


class Ear:
    """An HTTP session's stream. The SDK drops what is sent while none is open."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._streams: list[tuple[Ticket, object]] = []
        self._opening = asyncio.Event()

    @contextmanager
    def opened(self, ticket: Ticket) -> Iterator[None]:
        self._streams.append(stream := (ticket, _admission(ticket, self._library.snapshot)))
        self._opening.set()
        try:
            yield
        finally:
            self._streams.remove(stream)

    async def listener(self) -> Ticket:
        """Waits for a stream that today's settings have let in."""
        while True:
            for ticket, admitted_by in self._streams:
                if admitted_by == _admission(ticket, self._library.snapshot):
                    return ticket
            self._opening.clear()
            await self._opening.wait()


class Notifier:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._marks: LRUCache[object, int] = LRUCache(_MOST_MARKS)
        self._given: LRUCache[object, Given] = LRUCache(_MOST_MARKS)

    async def remember(self, call: Call, event: ServerEvent) -> None:
        """The caller is being given this list, and may start to listen only after a swap has changed it."""
        mark, key = await self._mark(call, event), _list_of(call.caller, event)
        if (earlier := self._given.get(key)) is None or earlier.mark != mark:
            self._given[key] = Given(mark, self._service.swapped_at if earlier else -math.inf)

    async def follow(
        self,
        ticket: Ticket,
        since: Snapshot,
        send: Callable[[ServerEvent], Awaitable[None]],
        addresses: Sequence[str] = (),
        ear: Ear | None = None,
        *,
        is_late: bool = False,
    ) -> None:
        """From the snapshot that the client knows, until the server closes or the caller's token is withdrawn.

        A client that `is_late` may also hold a list that was given before that snapshot.
        """
        service, known = self._service, {}
        admitted_by = _admission(ticket, since)
        with suppress(CacheError):
            known = await self._take(Call(service.library, ticket, since), addresses)
        del since  # It would keep its whole catalog in memory.
        if is_late:
            for event in known.keys() & LIST_EVENTS.values() if ticket.local else ():  # A stored opening gave these.
                self._given.setdefault(_list_of(ticket.caller, event), Given(known[event], -math.inf))
            known = {event: mark for event, mark in known.items() if not self._may_have_missed(ticket, event, mark)}
        while True:
            if ear:
                ticket = await ear.listener()
            snapshot = service.library.snapshot
            if service.closing or (not ear and _admission(ticket, snapshot) != admitted_by):
                return
            if token := _token(ticket, snapshot):  # Its groups may have been edited.
                ticket = Ticket(Caller(token.name, frozenset(token.groups), token.admin))
            stamp, before = snapshot.stamp, known
            with suppress(CacheError):
                known = await self._take(Call(service.library, ticket, snapshot), addresses)
            del snapshot
            for event, mark in known.items():
                if mark != before.get(event):
                    await send(event)
            await service.next_swap(stamp)

    def _may_have_missed(self, ticket: Ticket, event: ServerEvent, mark: object) -> bool:
        if (given := self._given.get(_list_of(ticket.caller, event))) is None:
            return False
        if ticket.local:
            return given.mark != mark
        # Over HTTP nothing tells one client from another, so all who come soon after the change hear of it.
        changed_at = given.since if given.mark == mark else self._service.swapped_at
        return time.monotonic() - changed_at < _LATE_LISTENER_SECONDS

    async def _take(self, call: Call, addresses: Sequence[str]) -> Marks:
        marks: Marks = {event: await self._mark(call, event) for event in LIST_EVENTS.values()}
        return marks | {ResourceUpdated(address): _digest(call, address) for address in addresses}

    async def _mark(self, call: Call, event: ServerEvent) -> int:
        key = call.snapshot.stamp, _list_of(call.caller, event)
        if (mark := self._marks.get(key)) is None:
            if isinstance(event, ToolsListChanged):
                toolset = self._service.toolset(call)
                mark = hash((overview.catalog(call), repr(toolset and await toolset.describe(call))))
            elif isinstance(event, ResourcesListChanged):
                mark = hash((*call.view.skills, *(held.item.version for held in call.view.skills.values())))
            else:
                mark = hash((*call.view.prompts, *(held.item.listing for held in call.view.prompts.values())))
            self._marks[key] = mark
        return mark


def _list_of(caller: Caller, event: ServerEvent) -> object:
    return event, caller.groups, caller.admin


def _token(ticket: Ticket, snapshot: Snapshot) -> Token | None:
    tokens = () if ticket.local else snapshot.settings.auth.tokens
    return next((token for token in tokens if token.name == ticket.caller.name), None)


def _admission(ticket: Ticket, snapshot: Snapshot) -> object:
    return None if ticket.local else snapshot.settings.auth.admission(ticket.caller.name)


def _digest(call: Call, address: str) -> bytes | None:
    name, path = uris.split(address) or ("", "")
    held = call.view.find(name)
    return next((file.sha256 for file in held.skill().files if file.path == path), None) if held else None
