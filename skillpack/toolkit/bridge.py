"""Two tools that stand for all the tools of other MCP servers."""

import asyncio

from mcp import MCPError

from skillpack.errors import UsageError
from skillpack.hashing import fingerprint
from skillpack.server.call import Call
from skillpack.server.tools import Json, text_result
from skillpack.toolkit import hierarchy
from skillpack.toolkit.package.calling import checked
from skillpack.toolkit.schemas import object_schema
from skillpack.toolkit.transports import Spec
from skillpack.toolkit.upstream import Upstream

_BROWSE: Json = {
    "name": "lazy_mcp_get_tools_in_category",
    "description": 'Browse the tools of other MCP servers. Start at the path "". A tool\'s own path gives its schema.',
    "inputSchema": object_schema({"path": {"type": "string", "description": 'A dotted path, or "" for the top.'}}),
    "annotations": {"readOnlyHint": True},
}
_EXECUTE: Json = {
    "name": "lazy_mcp_execute_tool",
    "description": "Call a tool that lazy_mcp_get_tools_in_category has shown.",
    "inputSchema": object_schema(
        {
            "tool_path": {"type": "string", "description": "The tool's dotted path."},
            "arguments": {"type": "object", "description": "The tool's arguments."},
        },
        ["tool_path"],
    ),
}


class Bridge:
    def __init__(self) -> None:
        self._upstreams: dict[str, Upstream] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def describe(self, call: Call) -> list[Json]:
        self._retire(call)
        return [_BROWSE, _EXECUTE] if _visible(call) else []

    async def run(self, call: Call, name: str, arguments: Json) -> Json | None:
        self._retire(call)
        if name not in (_BROWSE["name"], _EXECUTE["name"]) or not (visible := _visible(call)):
            return None
        if name == _EXECUTE["name"]:
            given = checked(_EXECUTE["inputSchema"], arguments)
            return await hierarchy.execute(*self._find(visible, given["tool_path"].strip()), given.get("arguments", {}))
        path = checked(_BROWSE["inputSchema"], arguments).get("path", "").strip().strip("./")
        if path or visible.keys() == {""}:
            return await hierarchy.browse(*self._find(visible, path))
        return await self._top(visible)

    async def _top(self, visible: dict[str, Spec]) -> Json:
        """Starts nothing, except for a lazy-mcp whose own top this is too."""
        listing: Json = {"path": ""}
        if "" in visible:
            try:
                listing |= hierarchy.listing_in(await hierarchy.browse(*self._find(visible, ""))) or {}
            except (UsageError, MCPError) as error:
                listing["note"] = str(error)
        named = {name: {"overview": spec.get("description", "")} for name, spec in visible.items() if name}
        return text_result(hierarchy.encoded(listing | {"children": hierarchy.entries(listing, "children") | named}))

    def _find(self, visible: dict[str, Spec], path: str) -> tuple[Upstream, str]:
        """An upstream, and the rest of the path. Its name may hold dots too."""
        names = [name for name in visible if not name or f"{path}.".startswith(f"{name}.")]
        if not names:
            raise hierarchy.absent(path)
        name = max(names, key=len)
        upstream = self._upstreams.setdefault(_key(name, visible[name]), Upstream(name, visible[name]))
        return upstream, path[len(name) + 1 :] if name else path

    def _retire(self, call: Call) -> None:
        """Stop what an edit of the settings has removed or changed."""
        wanted = {_key(name, spec) for name, spec in call.library.settings.upstreams.items()}
        for key in self._upstreams.keys() - wanted:
            self._closing.add(task := asyncio.create_task(self._upstreams.pop(key).close()))
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self._upstreams.values()), *self._closing)


def _visible(call: Call) -> dict[str, Spec]:
    groups = call.caller.groups
    return {
        name: spec
        for name, spec in call.settings.upstreams.items()
        if groups is None or not spec.get("groups") or not groups.isdisjoint(spec["groups"])
    }


def _key(name: str, spec: Spec) -> str:
    return fingerprint(name, dict(spec))
