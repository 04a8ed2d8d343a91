"""Check an issuer's JWT access tokens, and say who holds one."""

import logging
import time
from typing import Any, NamedTuple

import jwt
from cachetools import LRUCache
from mcp.server.auth.provider import AccessToken, TokenVerifier

from skillpack.server.http.keys import KEY_TYPES, Key, Keys
from skillpack.server.http.oauth import IssuerError
from skillpack.server.replies import Caller
from skillpack.settings.model import Oidc

_REMEMBERED_SECONDS = 30
_MOST_REMEMBERED = 4096
_CLOCK_SKEW_SECONDS = 60
logger = logging.getLogger(__name__)


class Remembered(NamedTuple):
    caller: Caller
    until: float
    keys: list[Key]


class Verifier(TokenVerifier):
    def __init__(self, oidc: Oidc) -> None:
        self.oidc = oidc
        self._keys = Keys(oidc.issuer)
        self._remembered: LRUCache[bytes, Remembered] = LRUCache(_MOST_REMEMBERED)

    async def caller(self, token: bytes, digest: bytes) -> Caller | None:
        known = self._remembered.get(digest)
        if known and time.time() < known.until and known.keys is self._keys.held:
            return known.caller
        access = await self.verify_token(token.decode("latin-1").strip())
        if access is None:
            return None
        groups = _groups(access.claims or {}, self.oidc.groups_claim)
        # No static token's name holds a colon, so neither can use the other's sessions.
        caller = Caller(f"oidc:{access.subject}", groups, not groups.isdisjoint(self.oidc.admin_groups))
        until = min(access.expires_at or 0, time.time() + _REMEMBERED_SECONDS)
        self._remembered[digest] = Remembered(caller, until, self._keys.held)
        return caller

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = await self._claims(token)
            if int(claims["exp"]) <= time.time():  # The allowance for clocks does not lengthen a token's life.
                raise jwt.ExpiredSignatureError("Signature has expired")
            if not claims["sub"] or not claims["sub"].isprintable():
                raise jwt.InvalidTokenError("its subject is empty or not text")
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            logger.debug("a token was refused: %s", str(error)[:200])
            return None
        return AccessToken(
            token=token,
            client_id=str(claims.get("client_id") or claims.get("azp") or ""),
            scopes=str(claims.get("scope", "")).split(),
            expires_at=int(claims["exp"]),
            resource=self.oidc.audience,
            subject=claims["sub"],
            claims=claims,
        )

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        id, algorithm = header.get("kid"), header.get("alg", "")
        if algorithm not in KEY_TYPES:
            raise jwt.InvalidAlgorithmError(f"the algorithm {algorithm!r} is not accepted")
        await self._keys.ensure_fresh()
        if (claims := self._decode(token, id, algorithm)) is None:
            await self._keys.refetch()
            claims = self._decode(token, id, algorithm)
        if not self._keys.held:
            raise IssuerError
        if claims is None:
            raise jwt.InvalidSignatureError("none of the issuer's keys signed it")
        return claims

    def _decode(self, token: str, id: object, algorithm: str) -> dict[str, Any] | None:
        for key in (key for key in self._keys.held if key.fits(id, algorithm)):
            try:
                return jwt.decode(
                    token,
                    key.public,
                    [algorithm],
                    {"require": ["exp", "iss", "aud", "sub"]},
                    audience=self.oidc.audience,
                    issuer=[self.oidc.issuer],
                    leeway=_CLOCK_SKEW_SECONDS,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
        return None


def _groups(claims: dict[str, Any], name: str) -> frozenset[str]:
    """`name` is a claim's own, or the way to a nested one, such as realm_access.roles."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    if isinstance(value, str):
        value = value.split() if name in ("scope", "scp") else [value]
    return frozenset(group for group in value if isinstance(group, str)) if isinstance(value, list) else frozenset()
