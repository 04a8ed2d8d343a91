"""`POST /webhook`: a forge says that something was pushed. Its body is only checked, never believed."""

import base64
import binascii
import hmac
import re
import time
from urllib.parse import unquote_to_bytes

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skillpack.server.http.endpoint import read_body
from skillpack.snapshots.library import Library

SECRET = "SKILLPACK_WEBHOOK_SECRET"
_LARGEST_BODY = 5 << 20
_TOLERANCE_SECONDS = 300
_FORM = b"payload="


async def receive(request: Request, library: Library, secret: bytes) -> Response:
    body = await read_body(request.receive, _LARGEST_BODY)
    if body is None:
        return JSONResponse({"error": "The body is larger than 5 MB. The next poll will see the push."}, 413)
    headers = request.headers
    if _has_standard_signature(headers, body, secret):
        if not _is_recent(headers.get("webhook-timestamp", "")):
            return JSONResponse({"error": "The call is dated over 5 minutes from now. Check both clocks."}, 401)
    elif not _is_signed(headers, body, secret):
        return JSONResponse({"error": f"The signature does not match. Give the webhook the secret in {SECRET}."}, 401)
    library.sync_now()
    return JSONResponse({"status": "syncing"}, 202)


def _is_signed(headers: Headers, body: bytes, secret: bytes) -> bool:
    digest = hmac.digest(secret, body, "sha256").hex().encode()
    expected = {
        "x-hub-signature-256": b"sha256=" + digest,
        "x-hub-signature": b"sha256=" + digest,  # Bitbucket's. Other forges put a SHA-1 there, which never matches.
        "x-gitea-signature": digest,
        "x-gitlab-token": secret,
    }
    if "x-gitea-signature" in headers and body.startswith(_FORM):  # Gitea signs the field, where GitHub signs the form.
        payload = unquote_to_bytes(body.removeprefix(_FORM).replace(b"+", b" "))
        expected["x-gitea-signature"] = hmac.digest(secret, payload, "sha256").hex().encode()
    return any(hmac.compare_digest(headers.get(name, "").encode("latin-1"), value) for name, value in expected.items())


def _is_recent(timestamp: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,12}", timestamp)) and abs(time.time() - int(timestamp)) <= _TOLERANCE_SECONDS


def _has_standard_signature(headers: Headers, body: bytes, secret: bytes) -> bool:
    """GitLab's signing tokens follow Standard Webhooks."""
    try:
        key = base64.b64decode(secret.removeprefix(b"whsec_"), validate=True)
    except binascii.Error:
        return False
    id, sent_at, offered = (
        headers.get(f"webhook-{name}", "").encode("latin-1") for name in ("id", "timestamp", "signature")
    )
    expected = b"v1," + base64.b64encode(hmac.digest(key, b".".join((id, sent_at, body)), "sha256"))
    return bool(key) and any(hmac.compare_digest(one, expected) for one in offered.split())
