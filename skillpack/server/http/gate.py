"""Who is calling, and whether they are let in."""

import asyncio
import hashlib
import hmac
import os
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from starlette.responses import PlainTextResponse, Response

from skillpack.server.http.exposure import Listening, is_loopback
from skillpack.server.replies import OWNER, Caller
from skillpack.settings.model import Auth, Oidc
from skillpack.snapshots.library import Library

if TYPE_CHECKING:
    from skillpack.server.http.verifier import Verifier

Headers = Mapping[bytes, bytes]
ANONYMOUS = Caller("anonymous", frozenset())
PASS_SECONDS = 12 * 3600
_LONGEST_JWT = 32 << 10


class Gate:
    def __init__(self, library: Library, listening: Listening) -> None:
        self._library, self._listening = library, listening
        self._allowed = {_host_name(host) for host in listening.allowed_hosts}
        self._open_to = OWNER if listening.is_private else ANONYMOUS
        self._checks_host = listening.on_loopback or bool(listening.allowed_hosts)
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
                _hash(os.environ[token.token_env].encode()): Caller(token.name, frozenset(token.groups), token.admin)
                for token in reversed(auth.tokens)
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
        if not await self.identify({b"authorization": b"Bearer " + token.encode()}):
            return None
        digest = _hash(token.encode())
        # The token is the only secret that replicas are sure to share. They share none with a JWT's holder.
        return _sign(digest, int(time.time()) + PASS_SECONDS) if digest in self._tokens else token

    async def identify_pass(self, value: str) -> Caller | None:
        if not self.auth.enabled:
            return self._open_to
        if not (match := re.fullmatch(r"([0-9]{1,12})-[0-9a-f]{64}", value)):
            return await self._verify(value.encode(), _hash(value.encode()))
        expiry = int(match[1])
        signers = (one for digest, one in self._tokens.items() if hmac.compare_digest(_sign(digest, expiry), value))
        return next(signers, None) if time.time() < expiry else None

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


def _sign(digest: bytes, expiry: int) -> str:
    return f"{expiry}-{hmac.digest(digest, b'pages until %d' % expiry, 'sha256').hex()}"


def _new_verifier(oidc: Oidc) -> "Verifier":
    from skillpack.server.http.verifier import Verifier

    return Verifier(oidc)
