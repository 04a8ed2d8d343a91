"""Check an issuer's JWT access tokens, and say who holds one."""

import logging
import re
import time
from typing import Any, NamedTuple

import jwt
from cachetools import LRUCache

from skillpack.server.http.keys import KEY_TYPES, Key, Keys
from skillpack.server.http.oauth import IssuerError, ScopeError
from skillpack.server.replies import Caller
from skillpack.settings.model import Oidc

_REMEMBERED_SECONDS = 30
_MOST_REMEMBERED = 4096
_CLOCK_SKEW_SECONDS = 60
_ACCESS_TYPE = re.compile(r"(application/)?(jwt|([\w.-]+-)?at\+jwt)", re.IGNORECASE)
"""RFC 9068 has at+jwt alone, but most issuers write JWT or nothing, and Okta puts its name in front."""
_OTHER_KINDS = ("id", "refresh", "offline", "logout")
logger = logging.getLogger(__name__)


class Remembered(NamedTuple):
    caller: Caller
    until: float
    keys: list[Key]


class Verifier:
    def __init__(self, oidc: Oidc) -> None:
        self.oidc = oidc
        # Clients send `resource` to the issuer, which may copy it. One taken from a Host header would prove nothing.
        self._audiences = [oidc.audience, oidc.resource or oidc.audience]
        self._keys = Keys(oidc.issuer)
        self._remembered: LRUCache[bytes, Remembered] = LRUCache(_MOST_REMEMBERED)

    async def caller(self, token: bytes, digest: bytes) -> Caller | None:
        known = self._remembered.get(digest)
        if known and time.time() < known.until and known.keys is self._keys.held:
            return known.caller
        try:
            claims = await self._claims(token.decode("latin-1").strip())
            _check(claims)
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            logger.debug("a token was refused: %s", str(error)[:200])
            return None
        scopes = _names(claims, "scope") | _names(claims, "scp")
        if missing := [scope for scope in self.oidc.required_scopes if scope not in scopes]:
            logger.debug("a token was refused: it lacks %s, and has %.200r", " ".join(missing), sorted(scopes))
            raise ScopeError(missing)
        groups = _names(claims, self.oidc.groups_claim)
        # No static token's name holds a colon, so neither can use the other's sessions.
        expires = int(claims["exp"])
        caller = Caller(f"oidc:{claims['sub']}", groups, not groups.isdisjoint(self.oidc.admin_groups), expires)
        if (
            not known
            and isinstance(left_out := claims.get("_claim_names"), dict)
            and self.oidc.groups_claim in left_out
        ):
            logger.warning("%s has no groups: the issuer left them out. Have it put fewer in a token.", caller.name)
        until = min(expires, time.time() + _REMEMBERED_SECONDS)
        self._remembered[digest] = Remembered(caller, until, self._keys.held)
        return caller

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        id, algorithm = header.get("kid"), header.get("alg", "")
        if algorithm not in KEY_TYPES:
            raise jwt.InvalidAlgorithmError(f"the algorithm {algorithm!r} is not accepted")
        if not _ACCESS_TYPE.fullmatch(header.get("typ", "JWT")):
            raise jwt.InvalidTokenError(f"its type {header['typ']!r} is not that of an access token")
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
                    audience=self._audiences,
                    issuer=[self.oidc.issuer],
                    leeway=_CLOCK_SKEW_SECONDS,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
        return None


def _check(claims: dict[str, Any]) -> None:
    """What PyJWT leaves to us."""
    if int(claims["exp"]) <= time.time():  # The allowance for clocks does not lengthen a token's life.
        raise jwt.ExpiredSignatureError("Signature has expired")
    if not claims["sub"] or not claims["sub"].isprintable():
        raise jwt.InvalidTokenError("its subject is empty or not text")
    # Keycloak and Cognito name the kind in a claim, and any issuer's logout token has `events`.
    if "events" in claims or any(str(claims.get(name)).lower() in _OTHER_KINDS for name in ("typ", "token_use")):
        raise jwt.InvalidTokenError("it is an ID, refresh or logout token, not an access token")
    if claims.get("cnf"):
        raise jwt.InvalidTokenError("it is bound to a key of its holder's, which is not checked here")


def _names(claims: dict[str, Any], name: str) -> frozenset[str]:
    """`name` is a claim's own, or the way to a nested one, such as realm_access.roles."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    if isinstance(value, str):
        value = value.split() if name in ("scope", "scp") else [value]
    # RFC 9068 would have each group written as SCIM does, in an object with a `value`.
    names = [one.get("value") if isinstance(one, dict) else one for one in value] if isinstance(value, list) else []
    return frozenset(one for one in names if isinstance(one, str))
