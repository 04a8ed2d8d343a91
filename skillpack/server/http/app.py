"""One way in for every request: the gate, then `/mcp` or the other routes."""

import asyncio
import logging
import socket
from contextlib import nullcontext
from typing import Any

import anyio
import uvicorn
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillpack.server.http.endpoint import Endpoint
from skillpack.server.http.exposure import Listening
from skillpack.server.http.gate import Gate, Headers
from skillpack.server.http.oauth import IssuerError, ScopeError
from skillpack.server.http.routes import UNGUARDED
from skillpack.server.http.site import Site
from skillpack.server.replies import ReplyCache
from skillpack.server.service import Service
from skillpack.server.usage import Usage

_MCP = ("/mcp", "/mcp/")
_LARGEST_HEAD = 64 << 10
_LAST_REPLIES_SECONDS = 3
_KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's, so that it is never we who close a connection that it then uses.


class App:
    def __init__(self, service: Service, listening: Listening, usage: Usage, cache: ReplyCache) -> None:
        self.endpoint = Endpoint(service, listening, usage, cache)
        self._gate = Gate(service.library, listening)
        self.site = Site(service, self._gate, usage, self.endpoint)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, gate, site = scope["path"], self._gate, self.site
        if path in UNGUARDED:
            return await site.answer(scope, receive, send)
        headers = dict(scope["headers"])
        is_mcp = path in _MCP or (path == "/" and _is_for_mcp(scope["method"], headers))
        try:
            caller = await gate.identify(headers)
        except IssuerError:
            return await site.answer(scope, receive, send, site.without_issuer)
        except ScopeError as lack:
            refusal = gate.misdirected(headers, has_credential=True) or site.lacking(scope, lack)
            return await site.answer(scope, receive, send, refusal)
        if caller is None and not is_mcp:
            caller = site.signed_in(scope)
        if refusal := gate.misdirected(headers, has_credential=caller is not None and gate.auth.enabled):
            return await site.answer(scope, receive, send, refusal)
        if caller is None:
            return await site.answer(scope, receive, send, await site.refusal(scope, for_browsers=not is_mcp))
        if is_mcp:
            return await self.endpoint(scope, receive, send, headers, caller)
        scope.setdefault("state", {})["caller"] = caller
        return await site.answer(scope, receive, send)


def _is_for_mcp(method: str, headers: Headers) -> bool:
    """A client that was given the server's bare address asks for what no page does."""
    return method in ("POST", "DELETE") or b"text/event-stream" in headers.get(b"accept", b"")


class _Protocol(HttpToolsProtocol):
    """uvicorn would keep a request's headers without limit, before anyone has been asked for a token."""

    _unfinished = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:
            self._unfinished = 0
        elif self._unfinished > _LARGEST_HEAD:
            self.send_400_response("The request's headers are too large.")
        else:
            self._unfinished += len(data)


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # The command handles them, alike for both transports.


def _is_fault(record: logging.LogRecord) -> bool:
    """A request that a shutdown or its session's end cuts short is none. uvicorn says how many it has cancelled."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | anyio.ClosedResourceError))


async def serve_http(app: App, service: Service, listener: socket.socket, stop: asyncio.Event) -> None:
    """Until `stop` is set."""
    from sse_starlette.sse import AppStatus

    for name in ("uvicorn.error", "mcp.server.streamable_http"):
        logging.getLogger(name).addFilter(_is_fault)
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_REPLIES_SECONDS,
    )
    server = _Server(config)
    async with app.endpoint.manager.run():
        serving = asyncio.create_task(server.serve([listener]))
        await asyncio.wait([serving, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
        service.close()
        server.should_exit = AppStatus.should_exit = True
        await serving
