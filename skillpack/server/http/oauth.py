"""What tells a client where to get a token: the 401 challenge, and the protected resource's metadata."""

import re

from mcp.server.auth.handlers.metadata import ProtectedResourceMetadataHandler
from mcp.server.auth.middleware.bearer_auth import RequireAuthMiddleware
from mcp.server.auth.routes import build_resource_metadata_url, cors_middleware
from mcp.shared.auth import ProtectedResourceMetadata
from pydantic import AnyHttpUrl, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from skillpack.settings.model import Auth
from skillpack.snapshots.library import Library

METADATA = "/.well-known/oauth-protected-resource"


class IssuerError(Exception):
    """No token can be checked for now, so a client should try again and keep the one that it has."""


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


def challenge(request: Request, auth: Auth) -> ASGIApp:
    """The SDK's guard, which refuses the request since it names no user."""
    address = build_resource_metadata_url(AnyHttpUrl(own_address(request, auth))) if auth.oidc else None
    return RequireAuthMiddleware(None, [], address)


def routes(library: Library) -> list[Route]:
    async def metadata(request: Request) -> Response:
        auth = library.snapshot.settings.auth
        if auth.oidc is None:
            raise HTTPException(404)
        fields = {"resource": own_address(request, auth), "authorization_servers": [auth.oidc.issuer]}
        described = ProtectedResourceMetadata.model_validate(fields | {"resource_name": "skillpack"})
        response = await ProtectedResourceMetadataHandler(described).handle(request)
        del response.headers["cache-control"]  # It follows the settings, and this request's headers.
        return response

    methods = ["GET", "OPTIONS"]
    return [
        Route(path, cors_middleware(metadata, methods), methods=methods)
        for path in (METADATA, METADATA + "/{rest:path}")
    ]
