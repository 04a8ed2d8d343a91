"""One other MCP server: started on first use, and again when it has died."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

from skillpack.errors import UsageError
from skillpack.server.tools import Json
from skillpack.toolkit import transports
from skillpack.toolkit.transports import Spec

_T = TypeVar("_T")
_TIMEOUT = 60
_LIST_SECONDS = 300
_MOST_PAGES = 1000
logger = logging.getLogger(__name__)
for _name in ("mcp.client", "client"):  # They log addresses and tracebacks for failures that are reported here.
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class _Connection:
    """A task of its own holds the client, since the SDK's must be closed by the task that opened it."""

    def __init__(self, label: str, spec: Spec) -> None:
        self.client: Client | None = None
        self.fault = "it closed the connection"
        self.settled, self.over = asyncio.Event(), asyncio.Event()
        self.tools: dict[str, Json] = {}
        self.listed_until = 0.0
        self._label, self._spec, self._status = label, spec, 0
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        # The handshake comes first: older servers may not survive a probe, and it brings their list_changed unasked.
        for mode in ("legacy", "auto"):
            try:
                await self._hold(mode)
                break
            except Exception as error:  # noqa: BLE001 - Whatever an upstream does, the skills must stay up.
                cause = _innermost(error)
                self.fault = f"it answered HTTP {self._status}" if self._status else _explained(cause)
                if self.client or type(cause) is not MCPError:
                    break
        if self.client is None:
            logger.warning("the upstream %s did not start: %s", self._label, self.fault)
        self.over.set()
        self.settled.set()

    async def _hold(self, mode: str) -> None:
        def ended() -> None:
            if self.client:
                self.over.set()

        async def hear(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self.listed_until = 0

        seconds = self._spec.get("timeout", _TIMEOUT)
        transport = transports.connect(self._spec, ended, lambda status: setattr(self, "_status", status))
        options: dict[str, Any] = {"read_timeout_seconds": seconds, "validate_tool_results": False, "cache": None}
        async with (
            asyncio.timeout(seconds) as start,
            Client(transport, mode=mode, message_handler=hear, **options) as it,
        ):
            start.reschedule(None)
            self.client = it
            self.settled.set()
            await self.over.wait()

    def stop(self) -> None:
        self.over.set()
        if not self.settled.is_set():
            self.fault = "it was stopped"
            self.settled.set()
            self.task.cancel()


class Upstream:
    def __init__(self, name: str, spec: Spec) -> None:
        self.name, self.spec, self.label = name, spec, name or "lazy-mcp"
        self._connections: list[_Connection] = []
        """The last is in use; the others are still winding down."""

    async def tools(self) -> dict[str, Json]:
        async def listed(connection: _Connection, client: Client) -> dict[str, Json]:
            if connection.listed_until < time.monotonic():
                tools: dict[str, Json] = {}
                cursor = None
                for _ in range(_MOST_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools |= {tool.name: _as_sent(tool) for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        break
                connection.tools, connection.listed_until = tools, time.monotonic() + _LIST_SECONDS
            return connection.tools

        return await self._use(listed)

    async def call(self, tool: str, arguments: Json) -> Json:
        """The upstream's own result. Its protocol errors are raised as they came."""
        return _as_sent(await self._use(lambda connection, client: client.call_tool(tool, arguments)))

    async def _use(self, action: Callable[[_Connection, Client], Awaitable[_T]], *, again: bool = True) -> _T:
        if not self._connections or self._connections[-1].over.is_set():
            winding_down = [one for one in self._connections if not one.task.done()]
            self._connections = [*winding_down, _Connection(self.label, self.spec)]
        connection = self._connections[-1]
        await connection.settled.wait()
        if connection.client is None:
            raise self._trouble(f"did not start: {connection.fault}. The next call tries again")
        try:
            return await action(connection, connection.client)
        except (SessionNotFoundError, ConnectionClosedError) as error:
            connection.stop()
            if again and isinstance(error, SessionNotFoundError):  # It has restarted, and did not take the call.
                return await self._use(action, again=False)
            raise self._trouble("went away, and may or may not have acted. The next call connects again") from None
        except RequestTimeoutError:
            raise self._trouble("did not answer within its timeout, and may still act") from None
        except (ValidationError, RuntimeError):
            raise self._trouble("sent a reply that is not a tool's result. Tell the server's owner") from None

    def _trouble(self, what: str) -> UsageError:
        return UsageError(f"The upstream {self.label} {what}.")

    async def close(self) -> None:
        for connection in self._connections:
            connection.stop()
        for connection in self._connections:
            with suppress(asyncio.CancelledError):
                await connection.task


def _as_sent(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _explained(error: BaseException) -> str:
    """Never in a library's words, which may quote an address or a header."""
    if isinstance(error, TimeoutError | RequestTimeoutError):
        return "it did not answer within its timeout"
    if isinstance(error, OSError):
        return f"its command cannot be run ({error.strerror})"
    if isinstance(error, ConnectionClosedError):
        return f"it cannot be reached ({type(error.__cause__).__name__})" if error.__cause__ else "it exited"
    return str(error) if isinstance(error, UsageError) else f"it cannot be reached ({type(error).__name__})"
