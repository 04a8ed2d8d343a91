"""Everything but `/mcp`: the table of routes, what each takes for a credential, and how each fails."""

import asyncio
import logging

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillpack.errors import CacheError, DamagedError, MissingError, UsageError
from skillpack.server.http import oauth, routes
from skillpack.server.http.endpoint import PRIVATE, Endpoint
from skillpack.server.http.gate import Gate
from skillpack.server.hub.routes import Hub
from skillpack.server.pages import routes as pages
from skillpack.server.pages import sign_in
from skillpack.server.replies import Caller
from skillpack.server.service import Service
from skillpack.server.usage import Usage

_DEFAULT_HEADERS = (
    PRIVATE,
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
)
_SOON = {"Retry-After": "5"}
logger = logging.getLogger(__name__)


class Site:
    without_issuer = PlainTextResponse("Tokens cannot be checked: the issuer's keys are out of reach.\n", 503, _SOON)

    def __init__(self, service: Service, gate: Gate, usage: Usage, endpoint: Endpoint) -> None:
        self._library, self._gate = service.library, gate
        self._open = [*oauth.routes(service.library), *sign_in.routes(gate)]
        self._bearer_only = routes.insight(service.library, usage, endpoint)
        self.routes = [*routes.unguarded(service.library), *self._open, *self._bearer_only]
        self.routes += [*Hub(service).routes, *pages.routes(service)]
        failures = (HTTPException, UsageError, CacheError, oauth.IssuerError)
        self._app = Starlette(routes=self.routes, exception_handlers=dict.fromkeys(failures, self._explain))
        self._app.router.redirect_slashes = False  # It would build the address from the Host header.

    async def answer(self, scope: Scope, receive: Receive, send: Send, refusal: ASGIApp | None = None) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(one for one in _DEFAULT_HEADERS if one[0] not in own)]
            await send(message)

        await (refusal or self._app)(scope, receive, send_guarded)

    def signed_in(self, scope: Scope) -> Caller | None:
        """Whose cookie this is, on the routes that take one."""
        value = Request(scope).cookies.get(sign_in.COOKIE)
        if not value or _leads_to(scope, self._bearer_only + self._open):
            return None
        caller = self._gate.identify_pass(value)
        scope.setdefault("state", {})["signed_in"] = caller is not None
        return caller

    async def refusal(self, scope: Scope, *, for_browsers: bool) -> ASGIApp | None:
        """For a request with no valid credential. None on the routes that lead to one."""
        if _leads_to(scope, self._open):
            return None
        request = Request(scope)
        if for_browsers and _wants_page(request) and not _leads_to(scope, self._bearer_only):
            query = scope["query_string"]
            return await sign_in.form(request, (scope["raw_path"] + (query and b"?" + query)).decode("latin-1"))
        return oauth.challenge(request, self._gate.auth)

    def lacking(self, scope: Scope, lack: oauth.ScopeError) -> ASGIApp | None:
        """For a valid token with too few scopes."""
        return None if _leads_to(scope, self._open) else oauth.challenge(Request(scope), self._gate.auth, lack)

    async def _explain(self, request: Request, error: Exception) -> Response:
        status, message, headers = 404 if isinstance(error, MissingError) else 400, str(error), {}
        if isinstance(error, oauth.IssuerError):
            return self.without_issuer
        if isinstance(error, HTTPException):
            status, headers = error.status_code, dict(error.headers or {})
            message = "There is nothing at this address." if status == 404 else error.detail
        elif isinstance(error, CacheError):
            logger.error("%s", error)
            await asyncio.to_thread(self._library.recover, error if isinstance(error, DamagedError) else None)
            status, headers = 503, _SOON
            message = message if request.state.caller.admin else "The server's cache is in trouble. Try again."
        if not _wants_page(request):
            return PlainTextResponse(f"{message}\n", status, headers)
        response = await asyncio.to_thread(
            pages.page, request, "problem", {"status": status, "message": message}, status
        )
        response.headers.update(headers)
        return response


def _leads_to(scope: Scope, among: list[Route]) -> bool:
    """Judged as the router will judge it, so that no spelling of a path gets past."""
    return any(route.matches(scope)[0] is not Match.NONE for route in among)


def _wants_page(request: Request) -> bool:
    return request.method in ("GET", "HEAD") and "text/html" in request.headers.get("accept", "")
