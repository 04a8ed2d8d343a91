"""Tell a client which of its own lists a swap has changed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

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
from skillpack.snapshots.view import Snapshot

Marks = dict[ServerEvent, object]
"""For each event, a value that changes when the event is due."""


class Ear:
    """Whether an HTTP session has its stream open. The SDK drops what is sent to one that has not."""

    def __init__(self) -> None:
        self.is_open = asyncio.Event()
        self._streams = 0

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._streams += 1
        self.is_open.set()
        try:
            yield
        finally:
            self._streams -= 1
            if not self._streams:
                self.is_open.clear()


class Notifier:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._marks: LRUCache[object, Marks] = LRUCache(64)

    async def follow(
        self,
        ticket: Ticket,
        since: Snapshot,
        send: Callable[[ServerEvent], Awaitable[None]],
        addresses: Sequence[str] = (),
        ear: Ear | None = None,
    ) -> None:
        """From the snapshot that the client knows, until the server closes or the caller's token is withdrawn."""
        service, stamp, known = self._service, since.stamp, {}
        admitted_by = _admission(ticket, since)
        with suppress(CacheError):
            known = self._take(Call(service.library, ticket, since), addresses)
        del since  # It would keep its whole catalog in memory.
        while True:
            await service.next_swap(stamp)
            if ear:
                await ear.is_open.wait()
            snapshot = service.library.snapshot
            if service.closing or _admission(ticket, snapshot) != admitted_by:
                return
            if token := _token(ticket, snapshot):  # Its groups may have been edited.
                ticket = Ticket(Caller(token.name, frozenset(token.groups), token.admin))
            stamp, before = snapshot.stamp, known
            with suppress(CacheError):
                known = self._take(Call(service.library, ticket, snapshot), addresses)
            del snapshot
            for event, mark in known.items():
                if mark != before.get(event):
                    await send(event)

    def _take(self, call: Call, addresses: Sequence[str]) -> Marks:
        key = call.snapshot.stamp, call.caller.groups, call.caller.admin
        if (marks := self._marks.get(key)) is None:
            view, toolset = call.view, self._service.toolset(call)
            marks = self._marks[key] = {
                ToolsListChanged(): hash((overview.catalog(call), repr(toolset and toolset.describe(call)))),
                ResourcesListChanged(): hash((*view.skills, *(held.item.version for held in view.skills.values()))),
                PromptsListChanged(): hash((*view.prompts, *(held.item.listing for held in view.prompts.values()))),
            }
        return marks | {ResourceUpdated(address): _digest(call, address) for address in addresses}


def _token(ticket: Ticket, snapshot: Snapshot) -> Token | None:
    tokens = () if ticket.local else snapshot.settings.auth.tokens
    return next((token for token in tokens if token.name == ticket.caller.name), None)


def _admission(ticket: Ticket, snapshot: Snapshot) -> object:
    """The setting that lets a caller in."""
    if ticket.local:
        return None
    auth, token = snapshot.settings.auth, _token(ticket, snapshot)
    return token.token_env if token else (auth.oidc, auth.enabled)


def _digest(call: Call, address: str) -> bytes | None:
    name, path = uris.split(address) or ("", "")
    held = call.view.find(name)
    return next((file.sha256 for file in held.skill().files if file.path == path), None) if held else None
