"""The routes for operators and their machines. The app has put the caller in `request.state.caller`."""

import asyncio
import os
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from skillpack.server.http import webhook
from skillpack.server.http.endpoint import Endpoint
from skillpack.server.http.syncs import Syncs
from skillpack.server.replies import Caller
from skillpack.server.usage import Usage
from skillpack.snapshots import status
from skillpack.snapshots.library import Library

UNGUARDED = ("/healthz", "/readyz", "/webhook")
"""A probe may come under any Host, and a webhook brings its own proof."""


def unguarded(library: Library) -> list[Route]:
    async def health(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readiness(request: Request) -> Response:
        ready = status.is_ready(library.snapshot.standings)
        return PlainTextResponse("ready\n" if ready else "a source has no revision yet\n", 200 if ready else 503)

    found = [Route("/healthz", health), Route("/readyz", readiness)]
    if secret := os.environ.get(webhook.SECRET, "").strip():
        receive = partial(webhook.receive, library=library, secret=os.fsencode(secret))
        found.append(Route("/webhook", receive, methods=["POST"]))
    return found


def insight(library: Library, usage: Usage, endpoint: Endpoint) -> list[Route]:
    syncs = Syncs(library)

    async def report(request: Request) -> Response:
        caller: Caller = request.state.caller
        body = status.report(library.snapshot, None if caller.admin else caller.groups, admin=caller.admin)
        if library.settings_error and caller.admin:
            body["settings_error"] = library.settings_error
        return JSONResponse(body)

    def scrape(caller: Caller) -> Response:
        from skillpack.server.http.metrics import Scrape

        return Scrape(library, usage, syncs, endpoint.streams, caller).response()

    async def metrics(request: Request) -> Response:
        return await asyncio.to_thread(scrape, request.state.caller)

    return [Route("/status", report), Route("/metrics", metrics)]
