"""Tell a client which of its own lists a swap has changed."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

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
from skillpack.server.replies import Ticket
from skillpack.server.service import Service
from skillpack.snapshots.view import Snapshot

Marks = dict[ServerEvent, object]
"""For each event, a value that changes when the event is due."""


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
    ) -> None:
        """From the snapshot that the client knows, until the server closes or the caller's token is withdrawn."""
        service, stamp, known = self._service, since.stamp, {}
        admitted_by = _admission(ticket, since)
        with suppress(CacheError):
            known = self._take(Call(service.library, ticket, since), addresses)
        del since  # It would keep its whole catalog in memory.
        while True:
            await service.next_swap(stamp)
            if service.closing or _admission(ticket, service.library.snapshot) != admitted_by:
                return
            stamp, before = service.library.snapshot.stamp, known
            with suppress(CacheError):
                known = self._take(Call(service.library, ticket), addresses)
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


def _admission(ticket: Ticket, snapshot: Snapshot) -> object:
    """The setting that lets a caller in."""
    if ticket.local:
        return None
    auth = snapshot.settings.auth
    return next((token for token in auth.tokens if token.name == ticket.caller.name), (auth.oidc, auth.enabled))


def _digest(call: Call, address: str) -> bytes | None:
    name, path = uris.split(address) or ("", "")
    held = call.view.find(name)
    return next((file.sha256 for file in held.skill().files if file.path == path), None) if held else None
