"""Who is calling, and whether they are let in."""

import asyncio
import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING

from starlette.responses import PlainTextResponse, Response

from skillpack.errors import UsageError
from skillpack.server.http import passes
from skillpack.server.http.exposure import COOKIE_SECRET, Listening, cookie_secret, is_loopback
from skillpack.server.replies import OWNER, Caller
from skillpack.settings.model import Auth, Oidc
from skillpack.snapshots.library import Library

if TYPE_CHECKING:
    from skillpack.server.http.verifier import Verifier

Headers = Mapping[bytes, bytes]
ANONYMOUS = Caller("anonymous", frozenset())
_LONGEST_JWT = 32 << 10


class Gate:
    def __init__(self, library: Library, listening: Listening) -> None:
        self._library = library
        self._allowed = {_host_name(host) for host in listening.allowed_hosts}
        self._open_to = OWNER if listening.is_private else ANONYMOUS
        self._checks_host = listening.on_loopback or bool(listening.allowed_hosts)
        self._cookie_secret = cookie_secret() or (None if listening.stateless else secrets.token_bytes())
        self._auth: Auth | None = None
        self._tokens: dict[bytes, Caller] = {}
        self._verifier: Verifier | None = None

    @property
    def auth(self) -> Auth:
        """That of the snapshot in force."""
        auth = self._library.snapshot.settings.auth
        if auth is not self._auth:
            # Looking a token up by its hash takes no longer for a near miss than for a wild one.
            self._tokens = {
                _hash(os.fsencode(os.environ[one.token_env])): Caller(one.name, frozenset(one.groups), one.admin)
                for one in reversed(auth.tokens)
            }
            self._auth = auth
        return auth

    async def identify(self, headers: Headers) -> Caller | None:
        if not self.auth.enabled:
            return self._open_to
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return None
        return self._tokens.get(digest := _hash(token)) or await self._verify(token, digest)

    async def issue_pass(self, token: str) -> str | None:
        """What a browser keeps in place of a valid token. Any replica with the same settings can check it."""
        caller = await self.identify({b"authorization": b"Bearer " + token.encode()})
        if caller is None:
            return None
        if (digest := _hash(token.encode())) in self._tokens:
            return passes.for_token(digest)
        if self._cookie_secret is None:
            raise UsageError(f"OAuth tokens cannot sign in here yet. Ask the operator to set {COOKIE_SECRET}.")
        return passes.for_jwt(token, caller, self._library.snapshot.settings, self._cookie_secret)

    def identify_pass(self, value: str) -> Caller | None:
        if not (auth := self.auth).enabled:
            return self._open_to
        if "." in value and auth.oidc and self._cookie_secret:
            return passes.jwt_holder(value, auth.oidc, self._cookie_secret)
        return passes.token_holder(value, self._tokens)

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

    async def _verify(self, token: bytes, digest: bytes) -> Caller | None:
        if token.count(b".") != 2 or len(token) > _LONGEST_JWT:
            return None
        while oidc := self.auth.oidc:
            verifier = self._verifier
            if verifier and verifier.oidc == oidc:
                caller = await verifier.caller(token, digest)
                if self.auth.oidc == oidc:  # The settings may have changed while keys were fetched.
                    return caller
            else:
                fresh = await asyncio.to_thread(_new_verifier, oidc)
                if self._verifier is verifier:
                    self._verifier = fresh
        return None

    def _is_known(self, host: str) -> bool:
        name = _host_name(host)
        return name in ("127.0.0.1", "localhost") or name in self._allowed or is_loopback(name)


def _host_name(host: str) -> str:
    return re.sub(r":\d*$", "", host.lower()).strip("[]")


def _hash(token: bytes) -> bytes:
    return hashlib.sha256(token.strip()).digest()


def _new_verifier(oidc: Oidc) -> "Verifier":
    from skillpack.server.http.verifier import Verifier

    return Verifier(oidc)
