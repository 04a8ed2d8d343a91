"""An issuer's signing keys: discovered, kept, and fetched again as they rotate."""

import asyncio
import json
import logging
import ssl
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import jwt
import truststore

from skillpack.server.http.exposure import is_protected

KEY_TYPES = {
    **{f"{family}{bits}": "RSA" for family in ("RS", "PS") for bits in (256, 384, 512)},
    **{f"ES{bits}": "EC" for bits in (256, 384, 512)},
    "EdDSA": "OKP",
}
"""By algorithm. With a symmetric one, whoever can check a token could make one."""
_OPENID, _OAUTH = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
_FEWEST_RSA_BITS = 2048
_FRESH_SECONDS = 300
_PAUSE_SECONDS = 5
_DEADLINE_SECONDS = 5
_LARGEST_DOCUMENT = 1 << 20
logger = logging.getLogger(__name__)


class Key(NamedTuple):
    id: object
    type: str
    algorithm: object
    public: Any

    def fits(self, id: object, algorithm: str) -> bool:
        return id in (None, self.id) and self.type == KEY_TYPES[algorithm] and self.algorithm in (None, algorithm)


class Keys:
    """While the issuer is out of reach, the keys that it last published stay in force."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self.held: list[Key] = []
        self._fresh_until = self._paused_until = 0.0
        self._fetching: asyncio.Task[None] | None = None
        self._failing = False

    async def ensure_fresh(self) -> None:
        if time.monotonic() >= self._fresh_until:
            if self._failing and self.held:
                self._start()  # A hung issuer must not slow every caller down.
            else:
                await self.refetch()

    async def refetch(self) -> None:
        """Anyone can send a token that names an unknown key, so the issuer is asked only so often."""
        self._start()
        if self._fetching:
            await asyncio.shield(self._fetching)

    def _start(self) -> None:
        if not self._fetching and time.monotonic() >= self._paused_until:
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS), await asyncio.to_thread(_client) as client:
                self.held = _usable(await _document(client, await self._discover(client)))
            if not self.held:
                raise ValueError(f"it has no public signing key that is EC, EdDSA or RSA of {_FEWEST_RSA_BITS} bits")
            self._fresh_until, self._failing = time.monotonic() + _FRESH_SECONDS, False
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            self._failing = True
            cause = str(error) or "no answer in time"
            logger.warning("cannot get the signing keys of %s (%s). Check auth.oidc.issuer.", self._issuer, cause)
        finally:
            self._fetching, self._paused_until = None, time.monotonic() + _PAUSE_SECONDS

    async def _discover(self, client: httpx.AsyncClient) -> str:
        """Wherever an MCP client would look. A host may answer for another issuer at some of these addresses."""
        issuer = urlsplit(self._issuer.rstrip("/"))
        paths = (f"{issuer.path}{_OPENID}", f"{_OAUTH}{issuer.path}", f"{_OPENID}{issuer.path}")
        faults = []
        for path in dict.fromkeys(paths):
            try:
                if metadata := await _document(client, issuer._replace(path=path).geturl()):
                    return self._keys_address(metadata)
            except ValueError as fault:
                faults.append(fault)
        raise faults[0] if faults else ValueError("it publishes no metadata under /.well-known/")

    def _keys_address(self, metadata: dict[str, Any]) -> str:
        if metadata.get("issuer") != self._issuer:
            raise ValueError(f"it calls itself {str(metadata.get('issuer'))[:200]!r}")
        if not is_protected(address := str(metadata.get("jwks_uri"))):
            raise ValueError("its metadata has no https jwks_uri")
        return address


def _client() -> httpx.AsyncClient:
    return httpx.AsyncClient(verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), timeout=None)


async def _document(client: httpx.AsyncClient, address: str) -> dict[str, Any]:
    """Empty where there is none."""
    body = bytearray()
    async with client.stream("GET", address, headers={"Accept-Encoding": "identity"}) as response:
        if response.is_server_error:
            raise ValueError(f"it answered {response.status_code}")
        if not response.is_success:
            return {}
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > _LARGEST_DOCUMENT:
                raise ValueError("its answer is larger than 1 MB")
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(body), dict):
            return document
    return {}


def _usable(key_set: dict[str, Any]) -> list[Key]:
    if not isinstance(entries := key_set.get("keys"), list):
        raise ValueError("its jwks_uri gives no key set")
    keys = []
    for entry in entries:
        with suppress(jwt.PyJWTError, ValueError, TypeError):  # One odd key must not cost the others.
            if isinstance(entry, dict) and _verifies(entry):
                key = Key(entry.get("kid"), entry["kty"], entry.get("alg"), jwt.PyJWK(entry).key)
                if key.type != "RSA" or key.public.key_size >= _FEWEST_RSA_BITS:
                    keys.append(key)
    return keys


def _verifies(entry: dict[str, Any]) -> bool:
    """With its private part, `d`, published, anyone could sign. .NET writes `key_ops` that were never set as []."""
    is_meant_to = entry.get("use", "sig") == "sig" and "verify" in (entry.get("key_ops") or ["verify"])
    return is_meant_to and entry.get("kty") in KEY_TYPES.values() and "d" not in entry
