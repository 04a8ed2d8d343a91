"""Repeat the bytes that the SDK produced the first time. This knows nothing of skills, and guesses at nothing."""

import threading
from typing import Any, NamedTuple

import msgspec

_CACHE_BYTES = 16 << 20
_LARGEST_REPLY = _CACHE_BYTES // 16
_ENVELOPE = {"jsonrpc", "id", "method", "params"}
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
_PROTOCOL_META = "io.modelcontextprotocol/"
_LONGEST_REPEATED_REQUEST = 8192
_MOST_NESTED = 100  # The SDK refuses JSON that is 200 deep.


class Caller(NamedTuple):
    name: str
    groups: frozenset[str] | None
    """`None` where groups do not apply."""
    admin: bool = False
    expires: float | None = None


OWNER = Caller("local", None, admin=True)


class Load(NamedTuple):
    """A skill or command that was given to an agent."""

    source: str
    name: str
    version: str


class Ticket:
    """Goes with a request from its transport to its handler, and brings back whether the reply may be repeated."""

    __slots__ = ("caller", "load", "local", "protocol", "stamp")

    def __init__(self, caller: Caller, *, local: bool = False) -> None:
        self.caller, self.local = caller, local
        self.stamp = ""
        """That of the snapshot which the reply is a pure function of, if it is one."""
        self.protocol = ""
        self.load: Load | None = None


class Request(msgspec.Struct, gc=False):
    id: int | str | None
    method: str
    params: dict[str, Any]
    key: bytes
    """Alike for requests that must get the same answer. Empty for one that is not plain enough to tell."""

    @property
    def target(self) -> object:
        arguments = self.params.get("arguments")
        skill = arguments.get("name") if isinstance(arguments, dict) else None
        target = self.params.get("name") or self.params.get("uri") or ""
        return f"{target} {skill}" if skill else target

    @property
    def revision(self) -> object:
        """The protocol revision that it names for itself, as those of 2026-07-28 do."""
        meta = self.params.get("_meta")
        return meta.get(f"{_PROTOCOL_META}protocolVersion") if isinstance(meta, dict) else None

    def with_id(self, id: str) -> bytes:
        """The same request again. Only for one that has a key."""
        return b'{"id":%b,%b' % (_encode(id), self.key[1:])

    def reply(self, rest: bytes) -> bytes:
        return b'{"jsonrpc":"2.0","id":%b,"result":%b' % (_encode(self.id), rest)

    def rest_of(self, reply: bytes) -> bytes | None:
        """All of a successful reply that does not depend on this request's id."""
        opening = self.reply(b"")
        return reply[len(opening) :] if reply.startswith(opening) else None


def parse(data: bytes) -> Request | None:
    try:
        message = _decode(data)
        method, params, id = message["method"], message.get("params", {}), message.get("id")
    except (msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError):
        return None
    if type(method) is not str or (id is not None and type(id) not in (int, str)):
        return None
    if type(params) is not dict:
        return Request(id, method, {}, b"")
    plain = message.get("jsonrpc") == "2.0" and _is_plain(id) and _ENVELOPE.issuperset(message)
    if not plain or len(data) > _LONGEST_REPEATED_REQUEST or data.count(b"{") + data.count(b"[") > _MOST_NESTED:
        return Request(id, method, params, b"")
    if type(meta := params.get("_meta")) is dict:
        # Clients put a progress token, a trace id or their turn's details here, new each time, which no handler reads.
        for key in list(meta):
            if not key.startswith(_PROTOCOL_META) and (key != "progressToken" or _is_plain(meta[key])):
                del meta[key]
    del message["id"]
    return Request(id, method, params, _encode(message))


def _is_plain(value: object) -> bool:
    if type(value) is int:
        return abs(value) < 2**53
    return type(value) is str and value.isascii() and value.isprintable()


class Repeat(msgspec.Struct, gc=False):
    rest: bytes
    load: Load | None
    key_size: int = 0


class ReplyCache:
    """Holds replies of one snapshot at a time."""

    def __init__(self, size: int = _CACHE_BYTES) -> None:
        from cachetools import LRUCache

        self._entries: LRUCache[tuple[object, bytes], Repeat] = LRUCache(size, _weight)
        self._stamp = ""
        self._mutex = threading.RLock()

    def get(self, stamp: str, context: object, request: Request) -> Repeat | None:
        with self._mutex:
            try:
                return self._entries[context, request.key] if stamp == self._stamp else None
            except KeyError:
                return None

    def put(self, stamp: str, context: object, request: Request, repeat: Repeat) -> None:
        repeat.key_size = len(request.key)
        if _weight(repeat) <= min(_LARGEST_REPLY, self._entries.maxsize):
            with self._mutex:
                self.keep_only(stamp)
                self._entries[context, request.key] = repeat

    def keep_only(self, stamp: str) -> None:
        """Call it at each swap: a revert brings a stamp back, and its handlers must note their versions again."""
        with self._mutex:
            if stamp != self._stamp:
                self._entries.clear()
                self._stamp = stamp


def _weight(repeat: Repeat) -> int:
    return len(repeat.rest) + repeat.key_size + 500  # With its bookkeeping, so that tiny replies are bounded too.
