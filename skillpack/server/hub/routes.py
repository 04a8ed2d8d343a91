"""`/snapshot.tar.gz`, and the well-known index with what it lists."""

import io
import posixpath
from collections.abc import Callable
from functools import partial
from typing import IO
from urllib.parse import quote

from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from skillpack import __version__
from skillpack.formats.records import DOCUMENT
from skillpack.hashing import fingerprint
from skillpack.server.call import Call
from skillpack.server.hub import layout
from skillpack.server.hub.downloads import Downloads
from skillpack.server.replies import Ticket
from skillpack.server.service import Need, Service
from skillpack.snapshots import status
from skillpack.snapshots.view import View
from sources.hub import STALE_HEADER

SNAPSHOT = "/snapshot.tar.gz"
_WELL_KNOWN = "/.well-known/agent-skills"
INDEX = f"{_WELL_KNOWN}/index.json"
_GZIP = "application/gzip"
_MOST_DIGESTS = 50_000


class Hub:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._downloads = Downloads()
        self._digests: LRUCache[str, bytes] = LRUCache(_MOST_DIGESTS)
        self.routes = [
            Route(SNAPSHOT, partial(self._whole, write=_write_snapshot, kind=_GZIP)),
            Route(INDEX, partial(self._whole, write=self._write_index, kind="application/json")),
            Route(_WELL_KNOWN + "/{version}/{name:path}.tar.gz", partial(self._one, answer=_archive)),
            Route(_WELL_KNOWN + "/{version}/{name:path}/" + DOCUMENT, partial(self._one, answer=_document)),
        ]

    async def _whole(self, request: Request, write: Callable[[View, IO[bytes]], None], kind: str) -> Response:
        view = self._ready_view(request)
        # A view's id would not do: it leaves out the sources' names and the folders that wrap their skills.
        tag = f'"{fingerprint(__version__, kind, [(part.source, part.catalog.key) for part in view.parts])[:32]}"'
        headers = {"ETag": tag, "Cache-Control": "private, no-cache"}
        if any(one.error for one in self._service.library.snapshot.visible(request.state.caller.groups)):
            headers[STALE_HEADER] = "true"
        known = {one.strip().removeprefix("W/") for one in request.headers.get("if-none-match", "").split(",")}
        if known & {tag, "*"}:
            return Response(None, 304, headers)
        slot, folder = (kind, *(part.source for part in view.parts)), self._service.library.publisher.ledger.root
        download = await self._downloads.get(slot, tag, folder, partial(write, view))
        pieces = download.pieces() if request.method == "GET" else iter(())
        return StreamingResponse(pieces, 200, headers | {"Content-Length": str(download.size)}, kind)

    async def _one(self, request: Request, answer: Callable[[Call, str, str], Response]) -> Response:
        self._ready_view(request)
        name, version = request.path_params["name"], request.path_params["version"]
        ticket = Ticket(request.state.caller)
        return await self._service.answer(ticket, Need.ITEM, lambda call: answer(call, name, version), slow=True)

    def _ready_view(self, request: Request) -> View:
        """Whoever tracks the hub would take a part of the catalog for the whole."""
        snapshot, groups = self._service.library.snapshot, request.state.caller.groups
        if not status.is_ready(snapshot.visible(groups)):
            raise HTTPException(503, "A source has no revision yet. Try again shortly.", {"Retry-After": "2"})
        return snapshot.view(groups)

    def _write_index(self, view: View, file: IO[bytes]) -> None:
        from skillpack.server.hub.packing import write_index

        write_index(view, self._digests, file)


def archive_address(name: str, version: str) -> str:
    return f"{_WELL_KNOWN}/{version}/{quote(name)}.tar.gz"


def attachment(data: bytes, path: str, kind: str = "application/octet-stream") -> Response:
    """A source's bytes, which a browser saves and never shows."""
    disposition = f"attachment; filename*=UTF-8''{quote(posixpath.basename(path), safe='')}"
    return Response(data, 200, {"Content-Disposition": disposition}, kind)


def _write_snapshot(view: View, file: IO[bytes]) -> None:
    from skillpack.server.hub.packing import write_archive

    write_archive(layout.of_view(view), file)


def _archive(call: Call, name: str, version: str) -> Response:
    from skillpack.server.hub.packing import write_archive

    write_archive(layout.of_skill(call.skill(name, version)), buffer := io.BytesIO())
    return attachment(buffer.getvalue(), f"{name}.tar.gz", _GZIP)


def _document(call: Call, name: str, version: str) -> Response:
    held = call.skill(name, version)
    return attachment(held.read(held.skill().files[0]), DOCUMENT, "text/markdown")
