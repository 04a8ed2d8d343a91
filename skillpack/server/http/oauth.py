"""What tells a client where to get a token: the challenge, and the protected resource's metadata."""

import re
from urllib.parse import unquote, urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser, RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.routes import build_resource_metadata_url, cors_middleware
from pydantic import AnyHttpUrl, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from skillpack.settings.model import Auth
from skillpack.snapshots.library import Library

METADATA = "/.well-known/oauth-protected-resource"


class IssuerError(Exception):
    """No token can be checked for now, so a client should try again and keep the one that it has."""


class ScopeError(Exception):
    """A valid token lacks these scopes, so a client should ask for more."""

    def __init__(self, missing: list[str]) -> None:
        self.missing = missing


def is_secure(request: Request) -> bool:
    """Whether the caller came by HTTPS, which ends at a proxy."""
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip().lower()
    return forwarded == "https" or request.headers.get("origin", "").startswith("https://")


def own_address(request: Request, auth: Auth) -> str:
    """That of `/mcp`, as this caller reaches it."""
    if auth.oidc and auth.oidc.resource:
        return auth.oidc.resource
    host = request.headers.get("host", "")
    try:
        host = host if re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII) else ""
        return str(AnyHttpUrl(f"{'https' if is_secure(request) else 'http'}://{host or '?'}/mcp"))
    except ValidationError:
        return "http://localhost/mcp"


def challenge(request: Request, auth: Auth, lack: ScopeError | None = None) -> ASGIApp:
    """The SDK's guard, which answers 401 to a request that names no user, and 403 to a user with no scopes."""
    if auth.oidc is None:
        return RequireAuthMiddleware(None, [])
    if lack:
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id="", scopes=[]))
    address = build_resource_metadata_url(AnyHttpUrl(own_address(request, auth)))
    missing = lack.missing if lack else []
    return RequireAuthMiddleware(None, missing, address, scopes_supported=list(auth.oidc.scopes) or None)


def routes(library: Library) -> list[Route]:
    async def metadata(request: Request) -> Response:
        auth = library.snapshot.settings.auth
        resource, asked = own_address(request, auth), request.path_params.get("rest", "").strip("/")
        if auth.oidc is None or asked not in ("", unquote(urlsplit(resource).path).strip("/")):
            raise HTTPException(404)
        # Not the SDK's model, which respells addresses: a client compares the issuer letter for letter.
        fields = {
            "resource": resource,
            "authorization_servers": [auth.oidc.issuer],
            "scopes_supported": auth.oidc.scopes,
            "bearer_methods_supported": ["header"],
            "resource_name": "skillpack",
        }
        return JSONResponse({name: value for name, value in fields.items() if value})

    methods = ["GET", "OPTIONS"]
    return [
        Route(path, cors_middleware(metadata, methods), methods=methods)
        for path in (METADATA, METADATA + "/{rest:path}")
    ]
