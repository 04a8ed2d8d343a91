"""`POST /webhook`: a forge says that something was pushed. Its body is only checked, never believed."""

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
    if not _is_signed(request.headers, body, secret):
        return JSONResponse({"error": f"The signature does not match. Give the webhook the secret in {SECRET}."}, 401)
    library.sync_now()
    return JSONResponse({"status": "syncing"}, 202)


def _is_signed(headers: Headers, body: bytes, secret: bytes) -> bool:
    digest = hmac.digest(secret, body, "sha256").hex().encode()
    expected = {"x-hub-signature-256": b"sha256=" + digest, "x-gitea-signature": digest, "x-gitlab-token": secret}
    return any(hmac.compare_digest(headers.get(name, "").encode("latin-1"), value) for name, value in expected.items())
