"""The SDK's side of a stdio connection."""

import asyncio
import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from mcp.server.stdio import stdio_server

from skillpack.server.protocol import SkillServer
from skillpack.server.service import Service
from skillpack.server.wire import Wire
from skillpack.snapshots.view import Snapshot

_LAST_REPLIES_SECONDS = 2
_REHEARSAL_DELAY = 0.5
_REPLY = re.compile(r'\{"jsonrpc":"2\.0","id":(-?\d+|"(?:[^"\\]|\\.)*"),"(?:result|error)":')


class _Pipes:
    """What the SDK's transport takes for standard input and output."""

    def __init__(self, wire: Wire, end_streams: Callable[[], None] | None = None) -> None:
        self._wire, self._end_streams = wire, end_streams
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        wire.attach(self._forward)

    def _forward(self, line: bytes | None) -> None:
        if threading.get_ident() == self._thread:
            self._lines.put_nowait(line)
        else:
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)

    def take_over(self, descriptor: int) -> None:
        """Read in the loop from now on: passing each request between threads costs a quarter of its time."""

        def read() -> None:
            if not self._wire.read_once(descriptor):
                self._loop.remove_reader(descriptor)

        self._loop.call_soon_threadsafe(self._loop.add_reader, descriptor, read)

    def end(self) -> None:
        self._lines.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[str]:
        while (line := await self._lines.get()) is not None:
            yield line.decode("utf-8", "replace")
        await _until(self._wire.is_idle)  # A script that pipes its requests in still wants the replies.
        if self._end_streams:
            self._end_streams()
            await _until(lambda: not self._wire.has_streams())  # Each ends with a result, to say that it was meant to.

    async def write(self, text: str) -> None:
        reply = _REPLY.match(text)
        self._wire.emit(text[:-1].encode(), json.loads(reply[1]) if reply else None)

    async def flush(self) -> None: ...


async def serve_stdio(service: Service, wire: Wire, known: Snapshot | None, stop: asyncio.Event) -> None:
    """Until the input ends or `stop` is set."""
    pipes = _Pipes(wire, service.close)
    wire.take_over = pipes.take_over
    serving = asyncio.create_task(_run(service, wire, pipes, known))
    del known
    others = [asyncio.create_task(stop.wait()), asyncio.create_task(_rehearse_after_swaps(service, wire))]
    await asyncio.wait([serving, others[0]], return_when=asyncio.FIRST_COMPLETED)
    service.close()
    pipes.end()
    for task in others:
        task.cancel()
    await serving


async def _run(service: Service, wire: Wire, pipes: Any, known: Snapshot | None) -> None:
    server = SkillServer(service, lambda context: wire.ticket(context.request_id), known=known)
    del known
    async with stdio_server(pipes, pipes) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _rehearse_after_swaps(service: Service, wire: Wire) -> None:
    """Put this client's opening lines to the SDK again, so that its next start finds the new snapshot's replies."""
    stamp = ""
    while not service.closing:
        await service.next_swap(stamp)
        await asyncio.sleep(_REHEARSAL_DELAY)
        stamp = service.library.snapshot.stamp
        twin = Wire(lambda data: None, wire.ledger, wire.stamp)
        pipes = _Pipes(twin)
        running = asyncio.create_task(_run(service, twin, pipes, None))
        try:
            for line in list(wire.opening):
                twin.receive(line)
                await _until(twin.is_idle)
        finally:
            pipes.end()
        await running


async def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LAST_REPLIES_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
