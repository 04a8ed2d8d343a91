"""From an upstream's settings to a pair of streams."""

import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillpack.errors import UsageError

Spec = Mapping[str, Any]
_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_LARGEST_EVENT = 64 << 20
_CONNECT_SECONDS = 10


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[2] is None and match[1] not in os.environ:
            raise UsageError(f"the variable {match[1]} is not set")
        return os.environ.get(match[1]) or match[2] or ""

    return _REFERENCE.sub(value, text)


@asynccontextmanager
async def connect(spec: Spec, ended: Callable[[], None], refused: Callable[[int], None]) -> AsyncIterator[Any]:
    """Tells when the other side has `ended`, which the SDK would reveal only to the next call, after sending it."""
    async with AsyncExitStack() as stack:
        if spec["type"] == "stdio":
            transport = stdio_client(_program(spec))
        else:
            transport = await _remote(spec, stack, refused)
        incoming, outgoing = await stack.enter_async_context(transport)
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with sender, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                async for message in incoming:
                    await sender.send(message)
            ended()

        async with anyio.create_task_group() as group:
            group.start_soon(relay)
            yield receiver, outgoing
            group.cancel_scope.cancel()


def _program(spec: Spec) -> StdioServerParameters:
    """It gets the SDK's few harmless variables and its own `env`, and none of the server's secrets."""
    command, folder = (os.path.expanduser(_expanded(spec.get(key, ""))) for key in ("command", "cwd"))
    if not os.path.isdir(folder := os.path.join(spec["base"], folder)):
        raise UsageError("its cwd is not a folder")
    return StdioServerParameters(
        command=os.path.join(spec["base"], command) if os.path.dirname(command) else command,
        args=[_expanded(argument) for argument in spec.get("args", ())],
        env={name: _expanded(value) for name, value in spec.get("env", {}).items()},
        cwd=folder,
    )


async def _remote(spec: Spec, stack: AsyncExitStack, refused: Callable[[int], None]) -> Any:
    url, headers = _expanded(spec["url"]), {name: _expanded(value) for name, value in spec.get("headers", {}).items()}
    if spec["type"] == "sse":
        return sse_client(url, headers)

    async def observe(response: httpx2.Response) -> None:
        if response.request.method == "POST" and not response.is_success:
            refused(response.status_code)

    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [observe]})
    await stack.enter_async_context(http)
    return streamable_http_client(
        url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
    )
