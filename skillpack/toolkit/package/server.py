"""An MCP server for the tools in tools.json. Each call goes to handlers/<tool>.py."""

import argparse
import hmac
import inspect
import json
import logging
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.stdio import stdio_server

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
logger = logging.getLogger(__name__)


def _data(name: str) -> Any:
    return json.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _module(name: str) -> Any:
    """One of this project's, whether it is installed or run as `python server.py`."""
    return import_module(f"{__package__}.{name}" if __package__ else name)


def _text(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)


def create_server(project: dict[str, Any]) -> Server[Any]:
    tools = {tool["name"]: types.Tool.model_validate(tool) for tool in _data("tools.json")["tools"]}
    calling = _module("calling")

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(tools.values()))

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name[:80]!r}. tools/list gives the tools.")
        skill = project["skills"][params.name]
        try:
            arguments = calling.checked(tools[params.name].input_schema, params.arguments or {})
            instructions = f"{skill['instructions']}\n\n{calling.call_block(skill['usage'], arguments)}"
            result = await _handle(params.name, arguments, instructions)
            if isinstance(result, types.CallToolResult):
                return result
            return _text(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))
        except calling.ArgumentError as error:
            return _text(str(error), is_error=True)
        except Exception as error:  # One handler's fault must not end the server, nor show a caller its secrets.
            logger.exception("the handler of %s failed", params.name)
            return _text(f"The handler failed ({type(error).__name__}). See the server's log.", is_error=True)

    return Server(project["name"], on_list_tools=list_tools, on_call_tool=call_tool)


async def _handle(tool: str, arguments: dict[str, Any], instructions: str) -> Any:
    handle = _module(f"handlers.{tool}").handle
    if inspect.iscoroutinefunction(handle):
        return await handle(arguments, instructions)
    return await anyio.to_thread.run_sync(handle, arguments, instructions)


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _serve_http(server: Server[Any], host: str, port: int, key: str) -> None:
    import uvicorn
    from starlette.responses import PlainTextResponse

    app = server.streamable_http_app(host=host, stateless_http=True)

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        allowed = not key or scope["type"] == "lifespan" or hmac.compare_digest(given, f"Bearer {key}".encode())
        refusal = PlainTextResponse("Send the API key as a bearer token.", 401, {"WWW-Authenticate": "Bearer"})
        await (app if allowed else refusal)(scope, receive, send)

    uvicorn.run(guarded, host=host, port=port)


def main() -> None:
    project = _data("skills.json")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transport", choices=project["transports"], default=project["transports"][0])
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--public", action="store_true", help="listen beyond loopback without MCP_API_KEY")
    options, key = parser.parse_args(), os.environ.get("MCP_API_KEY", "").strip()
    if options.transport == "stdio":
        anyio.run(_serve_stdio, create_server(project))
    elif key or options.public or options.host in _LOOPBACK:
        _serve_http(create_server(project), options.host, options.port, key)
    else:
        parser.error("refusing to listen beyond loopback with no access control. Set MCP_API_KEY, or pass --public.")


if __name__ == "__main__":
    main()
