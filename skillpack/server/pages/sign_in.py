"""A browser trades a token for a cookie, which opens the pages and the downloads and nothing else."""

import asyncio
import re
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from skillpack.errors import UsageError
from skillpack.server.http.endpoint import read_body
from skillpack.server.http.gate import Gate
from skillpack.server.http.oauth import ScopeError, is_secure
from skillpack.server.http.passes import PASS_SECONDS
from skillpack.server.pages.routes import page

COOKIE = "skillpack"
_LARGEST_FORM = 64 << 10
_LONGEST_COOKIE = 4000


def routes(gate: Gate) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        if not gate.auth.enabled:
            return RedirectResponse("/", 303)
        if request.method != "POST":
            return await form(request, "/", status=200)
        body = await read_body(request.receive, _LARGEST_FORM)
        if body is None:
            return await form(request, "/", "That is too long for a token.", 413)
        fields = dict(parse_qsl(body.decode("latin-1")))
        target = fields.get("next", "")
        target = target if re.fullmatch(r"/(?!/)[!-\[\]-~]*", target) else "/"  # Never on to another site.
        try:
            value = await gate.issue_pass(re.sub(r"(?i)^bearer\s+", "", fields.get("token", "").strip()))
        except ScopeError as lack:
            return await form(request, target, f"That token lacks the scope {lack.missing[0]}. Get one with it.", 403)
        except UsageError as error:
            return await form(request, target, str(error), 400)
        if value is None:
            return await form(request, target, "That token is not valid here, or has expired.")
        if len(value) > _LONGEST_COOKIE:
            return await form(request, target, "That token has more groups than a browser can keep. Use another.", 400)
        response = RedirectResponse(target, 303)
        response.set_cookie(COOKIE, value, PASS_SECONDS, secure=is_secure(request), httponly=True, samesite="lax")
        return response

    async def sign_out(request: Request) -> Response:
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(COOKIE, secure=is_secure(request), httponly=True)
        return response

    return [Route("/sign-in", sign_in, methods=["GET", "POST"]), Route("/sign-out", sign_out, methods=["POST"])]


async def form(request: Request, target: str, problem: str = "", status: int = 401) -> Response:
    response = await asyncio.to_thread(page, request, "sign-in", {"target": target, "problem": problem}, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="mcp"'
    return response
