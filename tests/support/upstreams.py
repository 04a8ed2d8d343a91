"""Servers on the SDK for the bridge to reach: `python upstreams.py KIND [streamable-http|sse PORT]`."""

import itertools
import os
import sys
from typing import Annotated

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

RICH = {
    "content": [{"type": "text", "text": "x" * 50_000}, {"type": "image", "data": "AAEC", "mimeType": "image/png"}],
    "structuredContent": {"nothing": None},
    "isError": True,
    "_meta": {"example.com/trace": 7},
}


def plain(server):
    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool(name="about.me")
    def about(context: Context) -> dict[str, object]:
        request = context.request_context.request
        variables = {name: value for name, value in os.environ.items() if name.startswith("TEST_")}
        return {"pid": os.getpid(), "variables": variables, "key": request and request.headers.get("x-key")}

    @server.tool()
    def rich() -> types.CallToolResult:
        return types.CallToolResult.model_validate(RICH)

    @server.tool()
    def refuse() -> str:
        raise MCPError(4711, "Not today.", {"retry": False})

    @server.tool()
    def die() -> str:
        os._exit(1)

    @server.tool()
    async def hang() -> str:
        await anyio.sleep_forever()

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(add, name="grown")
        await context.session.send_tool_list_changed()
        return "grown"

    server.add_tool(add, name="delete_all")


def modern(server):
    """Has no handshake."""

    async def refuse_handshake(context, call_next):
        if context.method == "initialize":
            raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
        return await call_next(context)

    plain(server)
    server.middleware.append(refuse_handshake)


def lazy(server):
    tree = {
        "": {"children": {"code": {"overview": "Coding"}, "admin": {"overview": "Danger"}}, "tools": {}},
        "code": {"tools": {name: {"description": name, "tool_path": f"code.{name}"} for name in ("find", "wipe")}},
        "admin": {"tools": {"reset": {"description": "reset", "tool_path": "admin.reset"}}},
    }

    @server.tool()
    def get_tools_in_category(path: str) -> dict:
        return {"path": path, **tree.get(path, {})}

    @server.tool()
    def execute_tool(tool_path: str, arguments: dict) -> str:
        return f"ran {tool_path} with {arguments}"


def many(server):
    """150 tools, each with a description of two sentences and three described parameters."""

    def tool(
        project: Annotated[str, Field(description="The project's id or its full path.")],
        query: Annotated[str, Field(description="Text that the title or the body must hold.")] = "",
        limit: Annotated[int, Field(description="The most results to return.")] = 20,
    ):
        return project

    verbs = ["list", "get", "create", "update", "close", "search", "export", "watch", "label", "archive"]
    nouns = [
        "issue",
        "branch",
        "commit",
        "tag",
        "release",
        "job",
        "runner",
        "user",
        "group",
        "note",
        "page",
        "file",
        "hook",
        "key",
        "board",
    ]
    for verb, noun in itertools.product(verbs, nouns):
        description = f"{verb.title()} the {noun} records of a project. Returns each record's id, title and state."
        server.add_tool(tool, name=f"{verb}_{noun}", description=description)


if __name__ == "__main__":
    kind, *listening = sys.argv[1:]
    if starts := os.environ.get("STARTS"):
        with open(starts, "a") as file:
            print(os.getpid(), file=file)
    server = MCPServer(kind)
    {"plain": plain, "modern": modern, "lazy": lazy, "many": many}[kind](server)
    server.run(listening[0], port=int(listening[1])) if listening else server.run()
