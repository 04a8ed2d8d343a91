"""The front of a stdio connection. It answers what it has answered before, even while the SDK is being imported."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import skillpack
from skillpack.errors import CacheError
from skillpack.hashing import fingerprint
from skillpack.server.replies import OWNER, Repeat, ReplyCache, Request, Ticket, parse
from skillpack.server.streams import StandardStreams
from skillpack.snapshots.ledger import Ledger

if TYPE_CHECKING:
    from skillpack.server.usage import Usage

_LISTEN = "subscriptions/listen"
_LISTS = ("tools/list", "resources/list", "resources/templates/list", "prompts/list")
_OPENING_METHODS = frozenset({"initialize", "server/discover", _LISTEN, *_LISTS})
_FIRST, _MODERN = "first", "modern"
_ECHO = f"{os.urandom(8).hex()} "
"""Starts the id of a request that the SDK only needs to see. The client is free to use its own id again."""
_MOST_OPENING_LINES = 8
_MOST_DOUBTFUL = 256


class Asked(NamedTuple):
    """A request that the SDK has yet to answer."""

    request: Request
    ticket: Ticket
    context: str
    at: float
    acknowledged: bool = False
    """Whether it is a stream that the client knows to be open."""


class Wire:
    """`receive` is called from one thread at a time, and `emit` from the SDK's."""

    def __init__(
        self,
        write: Callable[[bytes], None],
        ledger: Callable[[], Ledger],
        stamp: Callable[[], str],
        *,
        repeats: bool = True,
    ) -> None:
        self.ledger, self.stamp, self._repeats = ledger, stamp, repeats
        self.cache: ReplyCache | None = None
        self.usage: Usage | None = None
        self.needs_sdk = threading.Event()
        self.used_store = self.ended = False
        self.opening: list[bytes] = []
        """The lines with which this client opens a connection."""
        self.take_over: Callable[[int], None] | None = None
        self._partial: list[bytes] = []
        self._write = write
        self._release = _release()
        self._context = _FIRST
        """What, of all that went before on this connection, a reply can depend on. Empty while that is unknown."""
        self._asked: dict[object, Asked] = {}
        self._doubtful: deque[object] = deque(maxlen=_MOST_DOUBTFUL)
        """Ids that were cancelled or used twice at once: a reply with one may be to an earlier request."""
        self._echoed: dict[str, str] = {}
        """For each method whose last request to the SDK was an echo, the stamp at the time."""
        self._backlog: list[bytes | None] = []
        self._forward: Callable[[bytes | None], object] = self._backlog.append
        self._mutex = threading.Lock()

    def attach(self, forward: Callable[[bytes | None], object]) -> None:
        """Hand over to the SDK, starting with all that came before it was ready. None stands for the end."""
        with self._mutex:
            for line in self._backlog:
                forward(line)
            self._forward, self._backlog = forward, []

    def pump(self, streams: StandardStreams) -> None:
        """Read the client's lines, until they end or `take_over` is set and can do that instead."""
        while self.read_once(streams.input):
            if self.take_over and streams.can_be_polled:
                self.take_over(streams.input)
                return

    def read_once(self, descriptor: int) -> bool:
        """False at the end of the input."""
        try:
            chunk = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return True
        except OSError:
            chunk = b""
        *ends, rest = chunk.split(b"\n") if chunk else (b"", b"")
        for end in ends:
            line, self._partial = b"".join((*self._partial, end)), []
            if line.strip():
                self.receive(line)
        self._partial += [rest] if rest else []
        if not chunk:
            self.ended = True
            self._pass_on(None)
            self.needs_sdk.set()
        return bool(chunk)

    def is_idle(self) -> bool:
        return all(one.acknowledged for one in list(self._asked.values()))

    def has_streams(self) -> bool:
        return any(one.acknowledged for one in list(self._asked.values()))

    def ticket(self, id: object) -> Ticket:
        asked = self._asked.get(id)
        return asked.ticket if asked else Ticket(OWNER, local=True)

    def receive(self, line: bytes) -> None:
        at, request, context = time.perf_counter(), parse(line), self._context
        if request is None or request.id is None:
            self._note_other(request)
            return self._pass_on(line)
        if request.method == "initialize" or context == _FIRST:
            self._context, context = "", context if context == _FIRST else ""
        if _is_opening(request) and len(self.opening) < _MOST_OPENING_LINES:
            self.opening.append(line)
        familiar = self._repeats and context and request.key and request.id not in self._asked
        repeat = self._recall(request, context) if familiar else None
        if repeat:
            self._advance(request)
            self._write(request.reply(repeat.rest) + b"\n")
            if self.usage:
                self.usage.count(request, OWNER, "stdio", time.perf_counter() - at, True, repeat.load)
            return None
        acknowledged = bool(familiar) and request.method == _LISTEN and self._acknowledge(request, context)
        if not acknowledged and not self.needs_sdk.is_set():
            self.needs_sdk.set()
        if request.id in self._asked:
            self._doubtful.append(request.id)
        self._echoed.pop(request.method, None)  # A revert may bring that stamp back.
        self._asked[request.id] = Asked(request, Ticket(OWNER, local=True), context, at, acknowledged)
        return self._pass_on(line)

    def emit(self, message: bytes, id: object) -> None:
        """`id` is that of the request which the message answers, if it answers one."""
        asked = self._asked.get(id)
        if asked is None:
            return None if str(id).startswith(_ECHO) else self._notify(message)
        request, ticket = asked.request, asked.ticket
        rest = request.rest_of(message)
        if rest is not None and id not in self._doubtful:
            self._advance(request)
            if ticket.stamp and asked.context and request.key:
                self._keep(asked, Repeat(rest, ticket.load))
        self._asked.pop(id, None)  # Before the client can use the id again.
        self._write(message + b"\n")
        if self.usage:
            self.usage.count(request, OWNER, "stdio", time.perf_counter() - asked.at, bool(rest), ticket.load)
        return None

    def _acknowledge(self, request: Request, context: str) -> bool:
        """Claude Code lists nothing until its stream is open. The SDK follows the first one from the stored opening."""
        if self.used_store and not (self.cache or self._asked or self._doubtful):
            with suppress(CacheError):
                if stored := self.ledger().opening(self._name(self.stamp(), context, request, request.id)):
                    self._write(stored + b"\n")
                    return True
        return False

    def _notify(self, message: bytes) -> None:
        if asked := self._asked.get(id := _acknowledged_stream(message)):
            if asked.acknowledged:
                return
            if asked.context and asked.request.key and id not in self._doubtful:
                with suppress(CacheError):
                    self.ledger().keep_opening(self._name(self.stamp(), asked.context, asked.request, id), message)
            self._asked[id] = asked._replace(acknowledged=True)
        elif id is not None:  # Its stream has been cancelled.
            return
        self._write(message + b"\n")

    def _note_other(self, notification: Request | None) -> None:
        if self._context == _FIRST:  # A bare notifications/initialized, for one, changes what the SDK then accepts.
            self._context = ""
        if notification is None:
            self.needs_sdk.set()
        elif notification.method == "notifications/cancelled":
            with suppress(TypeError, KeyError):
                self._doubtful.append(self._asked.pop(notification.params["requestId"]).request.id)

    def _advance(self, request: Request) -> None:
        """A request has succeeded, which may settle the connection's protocol revision."""
        if request.method == "initialize":
            self._context = f"handshake {request.params.get('protocolVersion')!r}"
        elif not self._context and request.revision:
            self._context = _MODERN

    def _recall(self, request: Request, context: str) -> Repeat | None:
        stamp = self.stamp()
        if self.cache and (repeat := self.cache.get(stamp, context, request)):
            return repeat
        if _is_opening(request):
            with suppress(CacheError):
                if rest := self.ledger().opening(self._name(stamp, context, request)):
                    self.used_store = True
                    self._echo(request, context, stamp)
                    return Repeat(rest, None)
        return None

    def _echo(self, request: Request, context: str, stamp: str) -> None:
        """The SDK must see how a connection opens and, once it runs, which lists a later stream's client holds."""
        if context == _FIRST or (context == _MODERN and self.cache and self._echoed.get(request.method) != stamp):
            self._echoed[request.method] = stamp
            self._pass_on(request.with_id(_ECHO + request.method))

    def _keep(self, asked: Asked, repeat: Repeat) -> None:
        if _is_opening(asked.request):
            with suppress(CacheError):
                self.ledger().keep_opening(self._name(asked.ticket.stamp, asked.context, asked.request), repeat.rest)
        elif self.cache and asked.ticket.stamp == self.stamp():
            self.cache.put(asked.ticket.stamp, asked.context, asked.request, repeat)

    def _name(self, stamp: str, context: str, request: Request, id: object = None) -> str:
        """`id` is for a message that holds it."""
        return fingerprint(self._release, stamp, context, request.key, id)[:32]

    def _pass_on(self, line: bytes | None) -> None:
        with self._mutex:
            self._forward(line)


def _is_opening(request: Request) -> bool:
    return request.method in _OPENING_METHODS and not request.params.get("cursor")


def _acknowledged_stream(message: bytes) -> object:
    notification = parse(message)
    if notification and notification.method == "notifications/subscriptions/acknowledged":
        return notification.params["_meta"]["io.modelcontextprotocol/subscriptionId"]
    return None


def _release() -> object:
    """Changes when skillpack or the SDK is installed anew. Asking for their versions would take too long."""
    sdk = find_spec("mcp")
    return skillpack.__version__, [
        os.stat(path).st_mtime_ns for path in (skillpack.__file__, sdk and sdk.origin) if path
    ]
