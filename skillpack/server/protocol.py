"""Bind the handlers to the SDK's server, for every protocol revision and both transports."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.extensions.skills import types as extension
from mcp.server import CacheHint, NotificationOptions, Server, ServerRequestContext
from mcp.server.caching import CACHEABLE_METHODS
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ServerEvent, event_to_notification
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillpack import __version__
from skillpack.errors import CacheError, MissingError, UsageError
from skillpack.server import overview, prompts, resources, tools
from skillpack.server.call import Call
from skillpack.server.notifications import LIST_EVENTS, Ear, Notifier
from skillpack.server.replies import Ticket
from skillpack.server.service import Need, Service
from skillpack.server.tools import Json
from skillpack.snapshots.view import Snapshot

Context = ServerRequestContext[Any, Any]
_TOOLS_PAGE = 200
_MOST_SUBSCRIBED = 1000
_RESOURCE_NOT_FOUND = -32002  # Until 2026-07-28.
# Any swap may change any reply, and what a caller sees depends on who it is.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
logger = logging.getLogger(__name__)


class SkillServer(Server[Any]):
    """`ticket_of` finds what the transport knows of a request. `known` is a snapshot that the client has seen."""

    def __init__(
        self,
        service: Service,
        ticket_of: Callable[[Context], Ticket],
        *,
        notifies: bool = True,
        known: Snapshot | None = None,
    ) -> None:
        hints: Any = dict.fromkeys(CACHEABLE_METHODS, CacheHint(0, "private"))
        # No tool takes an argument from a header, and saying so spares the SDK a tools/list for each call.
        super().__init__("skillpack", version=__version__, cache_hints=hints, get_tool_input_schema=lambda name: None)
        self._service, self._ticket_of, self._notifies, self._known = service, ticket_of, notifies, known
        self._notifier = Notifier(service)
        self._followed: set[str] = set()
        self._ears: WeakValueDictionary[str, Ear] = WeakValueDictionary()
        self.extensions[extension.EXTENSION_ID] = {"directoryRead": True}
        self.middleware[:] = [self._add_instructions]
        paged = types.PaginatedRequestParams
        for method, need, lister in (
            ("tools/list", Need.OPENING, self._list_tools),
            ("resources/list", Need.OPENING, resources.list_resources),
            ("resources/templates/list", Need.OPENING, resources.list_templates),
            ("prompts/list", Need.OPENING, prompts.list_prompts),
            ("skills/list", Need.LIST, resources.list_skills),
        ):
            self._route(method, paged, need, partial(self._list, LIST_EVENTS.get(method), lister))
        self._route("resources/read", types.ReadResourceRequestParams, Need.ITEM, lambda c, p: resources.read(c, p.uri))
        self._route(
            "skills/get", extension.GetSkillRequestParams, Need.ITEM, lambda c, p: resources.get_skill(c, p.uri)
        )
        self._route(
            "resources/directory/read",
            extension.ReadResourceDirectoryRequestParams,
            Need.ITEM,
            lambda call, params: resources.read_directory(call, params.uri, params.cursor),
        )
        self._route(
            "prompts/get",
            types.GetPromptRequestParams,
            Need.ITEM,
            lambda call, params: prompts.get_prompt(call, params.name, params.arguments or {}),
        )
        self.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        self.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        self.add_notification_handler("notifications/initialized", types.NotificationParams, self._follow_session)

    def create_initialization_options(self, *_: Any, **__: Any) -> Any:
        return super().create_initialization_options(NotificationOptions(*[self._notifies] * 3))

    def ear(self, session: str) -> Ear:
        return self._ears.setdefault(session, Ear(self._service.library))

    def _route(self, method: str, params_type: Any, need: Need, handler: Callable[[Call, Any], Any]) -> None:
        is_extension = method not in types.methods.SPEC_CLIENT_METHODS

        async def handle(context: Context, params: Any) -> Json:
            is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
            try:
                result: Json = await self._answer(context, need, lambda call: handler(call, params))
            except UsageError as error:
                data = {"uri": params.uri} if isinstance(error, MissingError) and hasattr(params, "uri") else None
                code = _RESOURCE_NOT_FOUND if data and not (is_modern or is_extension) else types.INVALID_PARAMS
                raise MCPError(code, str(error), data) from None
            except CacheError as error:
                raise MCPError(types.INTERNAL_ERROR, self._cache_fault(context, error)) from None
            if not is_extension:
                return {"resultType": "complete", **result}
            return result | _UNCACHED if is_modern else result

        self.add_request_handler(method, params_type, handle)

    async def _answer(self, context: Context, need: Need, handler: Callable[[Call], Any], *, slow: bool = False) -> Any:
        ticket = self._ticket_of(context)
        ticket.protocol = context.protocol_version
        return await self._service.answer(ticket, need, handler, slow=slow)

    def _cache_fault(self, context: Context, error: CacheError) -> str:
        logger.error("%s", error)
        return str(error) if self._ticket_of(context).caller.admin else "The server's cache is in trouble. Try again."

    async def _add_instructions(self, ctx: Context, call_next: Any) -> Any:
        """The SDK fixes its instructions when it starts; ours follow the snapshot and the caller."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and ctx.request_id is not None:
            try:
                result["instructions"] = await self._answer(ctx, Need.OPENING, overview.instructions)
            except CacheError as error:
                raise MCPError(types.INTERNAL_ERROR, self._cache_fault(ctx, error)) from None
        return result

    async def _list(self, event: ServerEvent | None, lister: Callable[..., Any], call: Call, params: Any) -> Json:
        page = lister(call, params.cursor)
        result: Json = await page if isinstance(page, Awaitable) else page
        if event and not params.cursor and call.ticket.protocol in MODERN_PROTOCOL_VERSIONS:
            await self._notifier.remember(call, event)
        return result

    async def _list_tools(self, call: Call, cursor: str | None) -> Json:
        call.view, _ = call.resume(cursor, "tools")
        toolset = self._service.toolset(call)
        described = tools.describe(call) + (await toolset.describe(call) if toolset else [])
        page, more = call.page(cursor, "tools", _TOOLS_PAGE, lambda _: described)
        return {"tools": list(page), **more}

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Json:
        name, arguments = params.name, params.arguments or {}
        try:
            if name in tools.TOOLS:
                need = Need.LIST if name == "list_skills" else Need.ITEM
                handler = partial(tools.run, name=name, arguments=arguments)
                result: Json = await self._answer(context, need, handler, slow=need is Need.LIST)
            else:
                result = await self._call_further_tool(context, name, arguments)
        except UsageError as error:
            result = tools.error_result(error)
        except CacheError as error:
            result = tools.text_result(self._cache_fault(context, error), is_error=True)
        return {"resultType": "complete", **result}

    async def _call_further_tool(self, context: Context, name: str, arguments: Json) -> Json:
        def unrepeatable(call: Call) -> Call:
            call.repeatable = False
            return call

        call: Call = await self._answer(context, Need.LIST, unrepeatable)
        toolset = self._service.toolset(call)
        if toolset and (result := await toolset.run(call, name, arguments)) is not None:
            return result
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name[:80]!r}. tools/list gives the tools.")

    def _take_known(self) -> Snapshot:
        known, self._known = self._known, None
        return known or self._service.library.snapshot

    async def _follow_session(self, context: Context, params: types.NotificationParams) -> None:
        """On the handshake revisions. The SDK cancels this when the session ends."""
        session = context.request.headers.get("mcp-session-id", "") if context.request else ""
        if not self._notifies or session in self._followed or context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return

        async def send(event: ServerEvent) -> None:
            await context.session.send_notification(type(event_to_notification(event, {}))())  # type: ignore[call-arg]

        self._followed.add(session)
        try:
            ear = self.ear(session) if session else None
            await self._notifier.follow(self._ticket_of(context), self._take_known(), send, ear=ear)
        finally:
            self._followed.discard(session)

    async def _listen(self, context: Context, params: types.SubscriptionsListenRequestParams) -> Any:
        """On 2026-07-28. Each stream has a bus of its own, because each caller has lists of its own."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        addresses = params.notifications.resource_subscriptions or []
        if len(addresses) > _MOST_SUBSCRIBED:
            raise MCPError(types.INVALID_PARAMS, f"One stream follows at most {_MOST_SUBSCRIBED} resources.")

        async def follow() -> None:
            ticket = self._ticket_of(context)
            await self._notifier.follow(ticket, self._take_known(), bus.publish, addresses, is_late=True)
            stream.close()

        async with anyio.create_task_group() as group:
            group.start_soon(follow)
            result = await stream(context, params)
            group.cancel_scope.cancel()
        return result
