"""Every route but `/mcp`. The app has let the caller in, and put it in `request.state.caller`."""

import os
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from skillpack.server.http import webhook
from skillpack.server.replies import Caller
from skillpack.snapshots import status
from skillpack.snapshots.library import Library

PROBES = ("/healthz", "/readyz")


def routes(library: Library) -> list[Route]:
    async def health(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readiness(request: Request) -> Response:
        ready = status.is_ready(library.snapshot.standings)
        return PlainTextResponse("ready\n" if ready else "a source has no revision yet\n", 200 if ready else 503)

    async def report(request: Request) -> Response:
        caller: Caller = request.state.caller
        body = status.report(library.snapshot, caller.groups, admin=caller.admin)
        if library.settings_error and caller.admin:
            body["settings_error"] = library.settings_error
        return JSONResponse(body)

    found = [Route("/healthz", health), Route("/readyz", readiness), Route("/status", report)]
    if secret := os.environ.get(webhook.SECRET, "").strip():
        found.append(
            Route("/webhook", partial(webhook.receive, library=library, secret=secret.encode()), methods=["POST"])
        )
    return found
