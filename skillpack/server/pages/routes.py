"""The pages' addresses. Each page is worked out in a thread, from one snapshot."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from skillpack.errors import MissingError
from skillpack.server import clients
from skillpack.server.call import Call
from skillpack.server.http.oauth import own_address
from skillpack.server.hub.routes import INDEX, SNAPSHOT
from skillpack.server.pages import catalog, health
from skillpack.server.pages.paging import Values
from skillpack.server.pages.timeline import Timeline
from skillpack.server.replies import Ticket
from skillpack.server.service import Need, Service

Maker = Callable[[Request, Call], Response]


def routes(service: Service) -> list[Route]:
    async def answer(request: Request, make: Maker) -> Response:
        return await service.answer(Ticket(request.state.caller), Need.OPENING, partial(make, request), slow=True)

    makers: dict[str, Maker] = {
        "/": partial(_fill, "skills", catalog.skills),
        "/skills/{name:path}": partial(_fill, "skill", catalog.skill),
        "/files/{name:path}": lambda request, call: catalog.file(call, request.query_params, **request.path_params),
        "/commands": partial(_fill, "commands", catalog.commands),
        "/commands/{name:path}": partial(_fill, "command", catalog.command),
        "/sources": partial(_fill, "sources", health.sources),
        "/history": partial(_fill, "history", Timeline().history),
        "/connect": _connect,
    }
    return [Route(path, partial(answer, make=make), methods=["GET"]) for path, make in makers.items()]


def page(request: Request, template: str, values: Values, status: int = 200) -> Response:
    from skillpack.server.pages.render import render

    state = request.scope.get("state", {})
    frame = {"caller": state.get("caller"), "signed_in": state.get("signed_in", False), "template": template}
    return render(template, values | frame, status)


def _fill(template: str, gather: Callable[..., Values], request: Request, call: Call) -> Response:
    try:
        return page(request, template, gather(call, request.query_params, **request.path_params))
    except MissingError as error:  # A person is told at once, where an agent would wait for a first sync.
        return page(request, "problem", {"status": 404, "message": " ".join([str(error), *call.notices()])}, 404)


def _connect(request: Request, call: Call) -> Response:
    auth = call.settings.auth
    address = own_address(request, auth)
    settings = [
        (client, clients.http_settings(name, address, with_token=bool(auth.tokens)))
        for name, client in clients.CLIENTS.items()
    ]
    home = address.removesuffix("/mcp")
    values = {
        "address": address,
        "auth": auth,
        "settings": settings,
        "snapshot": home + SNAPSHOT,
        "index": home + INDEX,
    }
    return page(request, "connect", values)
