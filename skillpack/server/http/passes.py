"""What a browser's cookie holds. Never the token: a cookie goes to every port of its host, and holds only 4 KB."""

import hmac
import re
import time
from collections.abc import Mapping

from skillpack.server.replies import Caller
from skillpack.settings.model import Oidc, Settings

PASS_SECONDS = 12 * 3600


def for_token(digest: bytes, expiry: int | None = None) -> str:
    """Signed with the static token's own hash, which every replica has."""
    expiry = int(time.time()) + PASS_SECONDS if expiry is None else expiry
    return f"{expiry}-{hmac.digest(digest, b'pages until %d' % expiry, 'sha256').hex()}"


def token_holder(value: str, callers: Mapping[bytes, Caller]) -> Caller | None:
    """`callers` are by their tokens' hashes."""
    match = re.fullmatch(r"([0-9]{1,12})-[0-9a-f]{64}", value)
    if not match or (expiry := int(match[1])) <= time.time():
        return None
    return next((one for digest, one in callers.items() if hmac.compare_digest(for_token(digest, expiry), value)), None)


def for_jwt(verified: str, caller: Caller, settings: Settings, secret: bytes) -> str:
    """Of what may be hundreds of groups, it keeps those that a source names. The pages show no upstream."""
    import jwt

    expiry = min(int(jwt.decode(verified, options={"verify_signature": False})["exp"]), int(time.time()) + PASS_SECONDS)
    groups = {group for source in settings.sources for group in source.groups}.intersection(caller.groups or ())
    claims = {"sub": caller.name, "groups": sorted(groups), "admin": caller.admin, "exp": expiry}
    return jwt.encode(claims, _key(secret, settings.auth.oidc), "HS256")


def jwt_holder(value: str, oidc: Oidc, secret: bytes) -> Caller | None:
    import jwt

    try:
        claims = jwt.decode(value, _key(secret, oidc), ["HS256"])
    except (jwt.PyJWTError, RecursionError):
        return None
    return Caller(claims["sub"], frozenset(claims["groups"]), claims["admin"])


def _key(secret: bytes, oidc: Oidc | None) -> bytes:
    """An edit to the settings that judged a token ends its pass."""
    return hmac.digest(secret, ascii(oidc).encode(), "sha256")
