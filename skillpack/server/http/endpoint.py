"""`/mcp`: the reply cache, in front of the SDK's Streamable HTTP transport."""

import time
from contextlib import ExitStack
from typing import NamedTuple

from cachetools import LRUCache
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import HEADER_MISMATCH
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from skillpack.server.http.exposure import Listening
from skillpack.server.http.lapse import until_lapse
from skillpack.server.protocol import SkillServer
from skillpack.server.replies import Caller, Repeat, ReplyCache, Request, Ticket, parse
from skillpack.server.service import Service
from skillpack.server.usage import Usage

_TICKET = "skillpack.ticket"
_SESSION = b"mcp-session-id"
_REVISION = b"mcp-protocol-version"
_RELEVANT = (b"accept", b"content-type", _REVISION, b"mcp-method", b"mcp-name")
_VOUCHED_SECONDS = 10
_JSON = (b"content-type", b"application/json")
PRIVATE = (b"cache-control", b"private, no-store")


class Session(NamedTuple):
    """One that the SDK has just served for this caller. Asking the SDK now and then also keeps it alive."""

    caller: Caller
    protocol: str
    until: float


class Endpoint:
    def __init__(self, service: Service, listening: Listening, usage: Usage, cache: ReplyCache) -> None:
        self._library, self._listening, self._usage, self._cache = service.library, listening, usage, cache
        server = SkillServer(service, lambda context: context.request.scope[_TICKET], notifies=not listening.stateless)  # type: ignore[union-attr]
        self._service, self._ear = service, server.ear
        self.manager = StreamableHTTPSessionManager(
            server,
            json_response=True,
            json_cancel_on_disconnect=True,
            stateless=listening.stateless,
            max_request_body_size=listening.max_request_size,
            max_sessions=listening.max_sessions,
        )
        self._sessions: LRUCache[bytes, Session] = LRUCache(listening.max_sessions)
        self.streams = 0

    async def __call__(
        self, scope: Scope, receive: Receive, send: Send, headers: dict[bytes, bytes], caller: Caller
    ) -> None:
        started, session_id = time.perf_counter(), headers.get(_SESSION, b"")
        body = await read_body(receive, self._listening.max_request_size) if scope["method"] == "POST" else b""
        if body is None:
            return await PlainTextResponse("The request is larger than --max-request-size.", 413)(scope, receive, send)
        request = parse(body) if body else None
        protocol = self._protocol(session_id, caller, started)
        context = None
        if request and request.key and request.method != "initialize" and len(headers) == len(scope["headers"]):
            context = (caller.groups, caller.admin, bool(session_id), *map(headers.get, _RELEVANT))
            if protocol is not None and (
                hit := self._cache.get(self._library.snapshot.stamp, (protocol, context), request)
            ):
                reply = request.reply(hit.rest)
                fields = [_JSON, (b"content-length", b"%d" % len(reply)), PRIVATE]
                if session_id:
                    fields.append((_SESSION, session_id))
                await send({"type": "http.response.start", "status": 200, "headers": fields})
                await send({"type": "http.response.body", "body": reply})
                seconds = time.perf_counter() - started
                return self._usage.count(request, caller, session_id.decode(), seconds, True, hit.load)
        if request and not session_id and (refusal := _mislabelled(request, headers)):
            await refusal(scope, receive, send)
            return self._usage.count(request, caller, "", time.perf_counter() - started, False, None)
        ends_session = scope["method"] == "DELETE" or (request and request.method == "initialize")
        if ends_session:
            self._sessions.pop(session_id, None)
        ticket = Ticket(caller)
        reply, echoed = await self._ask_sdk(scope, receive, send, body, request, ticket)
        if ends_session:
            self._sessions.pop(session_id, None)
        if request and request.id is not None:
            rest = request.rest_of(reply)
            if rest and context and ticket.protocol and echoed == session_id:
                self._keep(request, ticket, session_id, context, rest)
            seconds, shown = time.perf_counter() - started, (session_id or echoed).decode("latin-1")[:64]
            self._usage.count(request, caller, shown, seconds, rest is not None, ticket.load)
        return None

    def _protocol(self, session_id: bytes, caller: Caller, now: float) -> str | None:
        """A session's protocol revision, where it is known to be alive. Without one, the headers say all there is."""
        if not session_id:
            return ""
        session = self._sessions.get(session_id)
        return session.protocol if session and session.caller == caller and now < session.until else None

    def _keep(self, request: Request, ticket: Ticket, session_id: bytes, context: object, rest: bytes) -> None:
        if session_id:
            self._sessions[session_id] = Session(ticket.caller, ticket.protocol, time.perf_counter() + _VOUCHED_SECONDS)
        if ticket.stamp == self._library.snapshot.stamp:
            self._cache.put(
                ticket.stamp, (ticket.protocol if session_id else "", context), request, Repeat(rest, ticket.load)
            )

    async def _ask_sdk(
        self, scope: Scope, receive: Receive, send: Send, body: bytes, request: Request | None, ticket: Ticket
    ) -> tuple[bytes, bytes]:
        """Returns the reply's body where it is one piece of JSON, and the session that it names."""
        is_stream = scope["method"] == "GET" or bool(request and request.method == "subscriptions/listen")
        if is_stream and self.streams >= self._listening.max_streams:
            await PlainTextResponse("Too many open streams: see --max-streams.", 503)(scope, receive, send)
            return b"", b""
        scope[_TICKET] = ticket
        # The SDK lets only the one who opened a session use it.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=ticket.caller.name, scopes=[]))
        unread: list[Message] = [{"type": "http.request", "body": body}] if scope["method"] == "POST" else []
        reply = session_id = b""
        listening = ExitStack()

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def watch(message: Message) -> None:
            nonlocal reply, session_id
            if message["type"] == "http.response.start":
                fields = dict(message.get("headers", ()))
                session_id = fields.get(_SESSION, b"")
                if scope["method"] == "GET" and message["status"] == 200:
                    listening.enter_context(self._ear(session_id.decode()).opened(ticket))
                message["headers"] = [*({PRIVATE[0]: PRIVATE[1]} | fields).items()]
            elif not is_stream:
                reply = message.get("body", b"")
            await send(message)

        self.streams += is_stream
        try:
            if is_stream:
                await until_lapse(self.manager.handle_request, self._service, ticket.caller, scope, replay, watch)
            else:
                await self.manager.handle_request(scope, replay, watch)
        finally:
            self.streams -= is_stream
            listening.close()
        return reply, session_id


def _mislabelled(request: Request, headers: dict[bytes, bytes]) -> Response | None:
    """The SDK goes by the header alone, so it would serve this on an earlier revision, with no header checked."""
    revision, header = request.revision, headers.get(_REVISION, b"").decode("latin-1")
    if request.id is None or request.method == "initialize" or revision in (None, header):
        return None
    if header and header not in HANDSHAKE_PROTOCOL_VERSIONS:
        return None
    error = {"code": HEADER_MISMATCH, "message": "MCP-Protocol-Version must name the revision that _meta does."}
    return JSONResponse({"jsonrpc": "2.0", "id": request.id, "error": error}, 400)


async def read_body(receive: Receive, limit: int) -> bytes | None:
    """None for one past the limit."""
    message = await receive()
    body: bytes = message.get("body", b"")
    if message.get("more_body"):
        pieces, size = [body], len(body)
        while message.get("more_body") and size <= limit:
            message = await receive()
            pieces.append(message.get("body", b""))
            size += len(pieces[-1])
        body = b"".join(pieces)
    return body if len(body) <= limit else None
