"""Who is calling, and whether they are let in."""

import hashlib
import os
import re
from collections.abc import Mapping

from starlette.responses import JSONResponse, PlainTextResponse, Response

from skillpack.server.http.exposure import Listening, is_loopback
from skillpack.server.replies import OWNER, Caller
from skillpack.settings.model import Auth
from skillpack.snapshots.library import Library

Headers = Mapping[bytes, bytes]
ANONYMOUS = Caller("anonymous", frozenset())


class Gate:
    def __init__(self, library: Library, listening: Listening) -> None:
        self._library, self._listening = library, listening
        self._allowed = {_host_name(host) for host in listening.allowed_hosts}
        self._open_to = OWNER if listening.is_private else ANONYMOUS
        self._checks_host = listening.on_loopback or bool(listening.allowed_hosts)
        self._auth: Auth | None = None
        self._tokens: dict[bytes, Caller] = {}

    @property
    def auth(self) -> Auth:
        """That of the snapshot in force."""
        auth = self._library.snapshot.settings.auth
        if auth is not self._auth:
            # Looking a token up by its hash takes no longer for a near miss than for a wild one.
            self._tokens = {
                _hash(os.environ[token.token_env].encode()): Caller(token.name, frozenset(token.groups), token.admin)
                for token in reversed(auth.tokens)
            }
            self._auth = auth
        return auth

    async def identify(self, headers: Headers) -> Caller | None:
        if not self.auth.enabled:
            return self._open_to
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        return self._tokens.get(_hash(token)) if scheme.lower() == b"bearer" else None

    def misdirected(self, headers: Headers, *, has_credential: bool) -> Response | None:
        """Guards against DNS rebinding, and against other sites' pages. A page that rebinds has no credential."""
        host = headers.get(b"host", b"").decode("latin-1")
        if self._checks_host and not has_credential and not self._is_known(host):
            return PlainTextResponse("This Host is not allowed. Behind a proxy, name it with --allow-host.", 421)
        if (origin := headers.get(b"origin")) is not None:
            scheme, _, site = origin.decode("latin-1").partition("://")
            if scheme not in ("http", "https") or not (site == host or self._is_known(site)):
                return PlainTextResponse("This Origin is not allowed. Name its host with --allow-host.", 403)
        return None

    def challenge(self) -> Response:
        body = {"error": "invalid_token", "error_description": "Send a valid token: Authorization: Bearer TOKEN"}
        return JSONResponse(body, 401, {"WWW-Authenticate": 'Bearer realm="skillpack"'})

    def _is_known(self, host: str) -> bool:
        name = _host_name(host)
        return name in ("127.0.0.1", "localhost") or name in self._allowed or is_loopback(name)


def _host_name(host: str) -> str:
    return re.sub(r":\d*$", "", host.lower()).strip("[]")


def _hash(token: bytes) -> bytes:
    return hashlib.sha256(token.strip()).digest()
