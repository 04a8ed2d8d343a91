"""One way in for every request: the gate, then `/mcp` or the other routes."""

import asyncio
import socket
from contextlib import nullcontext
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.types import Message, Receive, Scope, Send

from skillpack.server.http.endpoint import PRIVATE, Endpoint
from skillpack.server.http.exposure import Listening
from skillpack.server.http.gate import Gate
from skillpack.server.http.routes import PROBES, routes
from skillpack.server.replies import ReplyCache
from skillpack.server.service import Service
from skillpack.server.usage import Usage

_LAST_REPLIES_SECONDS = 3
_KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's, so that it is never we who close a connection that it then uses.


class App:
    def __init__(self, service: Service, listening: Listening, usage: Usage, cache: ReplyCache) -> None:
        self.endpoint = Endpoint(service, listening, usage, cache)
        self._gate = Gate(service.library, listening)
        self._routes = Starlette(routes=routes(service.library))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, gate = scope["path"], self._gate
        if path not in PROBES and path != "/webhook":  # A webhook brings its own proof.
            headers = dict(scope["headers"])
            caller = await gate.identify(headers)
            refusal = gate.misdirected(headers, has_credential=caller is not None and gate.auth.enabled)
            if refusal or caller is None:
                return await (refusal or gate.challenge())(scope, receive, send)
            if path in ("/mcp", "/mcp/"):
                return await self.endpoint(scope, receive, send, headers, caller)
            scope["state"] = {"caller": caller}

        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*(dict([PRIVATE]) | dict(message["headers"])).items()]
            await send(message)

        return await self._routes(scope, receive, send_private)


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # The command handles them, alike for both transports.


async def serve_http(app: App, service: Service, listener: socket.socket, stop: asyncio.Event) -> None:
    """Until `stop` is set."""
    from sse_starlette.sse import AppStatus

    config = uvicorn.Config(
        app,
        http="httptools",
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
