"""`POST /webhook`: a forge says that something was pushed. Its body is only checked, never believed."""

import base64
import binascii
import hmac

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skillpack.server.http.endpoint import read_body
from skillpack.snapshots.library import Library

SECRET = "SKILLPACK_WEBHOOK_SECRET"
_LARGEST_BODY = 5 << 20


async def receive(request: Request, library: Library, secret: bytes) -> Response:
    body = await read_body(request.receive, _LARGEST_BODY)
    if body is None:
        return JSONResponse({"error": "The body is larger than 5 MB. The next poll will see the push."}, 413)
    if not (_is_signed(request.headers, body, secret) or _has_standard_signature(request.headers, body, secret)):
        return JSONResponse({"error": f"The signature does not match. Give the webhook the secret in {SECRET}."}, 401)
    library.sync_now()
    return JSONResponse({"status": "syncing"}, 202)


def _is_signed(headers: Headers, body: bytes, secret: bytes) -> bool:
    digest = hmac.digest(secret, body, "sha256").hex().encode()
    expected = {"x-hub-signature-256": b"sha256=" + digest, "x-gitea-signature": digest, "x-gitlab-token": secret}
    return any(hmac.compare_digest(headers.get(name, "").encode("latin-1"), value) for name, value in expected.items())


def _has_standard_signature(headers: Headers, body: bytes, secret: bytes) -> bool:
    """GitLab's signing tokens follow Standard Webhooks. A replay could only cause a sync, so its age is no matter."""
    try:
        key = base64.b64decode(secret.removeprefix(b"whsec_"), validate=True)
    except binascii.Error:
        return False
    id, sent_at, offered = (
        headers.get(f"webhook-{name}", "").encode("latin-1") for name in ("id", "timestamp", "signature")
    )
    expected = b"v1," + base64.b64encode(hmac.digest(key, b".".join((id, sent_at, body)), "sha256"))
    return bool(key) and any(hmac.compare_digest(one, expected) for one in offered.split())
