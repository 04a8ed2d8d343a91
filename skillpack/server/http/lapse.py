"""End a stream when its token expires, or the setting that let it in is edited. Its client then opens another."""

import time

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillpack.server.replies import Caller
from skillpack.server.service import Service

_LONGEST = 365 * 86400  # An expiry may be more than a timer can hold.


async def until_lapse(
    stream: ASGIApp, service: Service, caller: Caller, scope: Scope, receive: Receive, send: Send
) -> None:
    library, ended = service.library, False
    admitted_by = library.snapshot.settings.auth.admission(caller.name)

    async def end_on_lapse() -> None:
        with anyio.move_on_after(caller.expires and min(caller.expires, time.time() + _LONGEST) - time.time()):
            while (snapshot := library.snapshot).settings.auth.admission(caller.name) == admitted_by:
                stamp = snapshot.stamp
                del snapshot  # It would keep its whole catalog in memory.
                await service.next_swap(stamp)
                if service.closing:
                    return
        await forward({"type": "http.response.body"})  # To the stream, this looks like a client that has left.

    async def forward(message: Message) -> None:
        nonlocal ended
        if not ended:
            is_start = message["type"] == "http.response.start"
            ended = not is_start and not message.get("more_body")
            await send(message)
            if is_start and message["status"] == 200:
                group.start_soon(end_on_lapse)

    async with anyio.create_task_group() as group:
        await stream(scope, receive, forward)
        group.cancel_scope.cancel()
