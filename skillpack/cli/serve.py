"""`serve`. Imports are put off so that a stdio client is answered, and a sync started, before the SDK loads."""

import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from skillpack.cli.options import Flags
from skillpack.cli.wiring import settings_for
from skillpack.settings.model import Settings
from skillpack.snapshots.ledger import Ledger, open_ledger
from skillpack.snapshots.states import State, judge, stamp

if TYPE_CHECKING:
    import asyncio

    from skillpack.server.replies import ReplyCache
    from skillpack.server.service import Service
    from skillpack.server.tools import Toolset
    from skillpack.server.usage import Usage
    from skillpack.snapshots.library import Library

_STARTED_AT = time.monotonic()
_OPENING_PAUSE = 0.05
_FOLDER_HOLD = 2
_AT_A_TERMINAL = (
    "skillpack: waiting for an MCP client on standard input; Ctrl-C ends it.\n"
    "`skillpack connect CLIENT` prints the settings that make a client start this."
)


def serve(words: list[str], flags: Flags) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.setswitchinterval(0.001)  # So that a thread at work keeps no request waiting for long.
    load = partial(settings_for, words, flags)
    with suppress(KeyboardInterrupt):
        (_serve_stdio if flags.get("transport") == "stdio" else _serve_http)(load, flags)
    return 0


def _serve_stdio(load: Callable[[], Settings], flags: Flags) -> None:
    from skillpack.server.streams import StandardStreams
    from skillpack.server.wire import Wire

    # The SDK's HTTP side imports it only if it can, which would cost each agent 3 MB and a tenth of the import's time.
    sys.modules["uvicorn"] = None  # type: ignore[assignment]
    settings = load()
    if sys.stdin and sys.stdin.isatty():
        print(_AT_A_TERMINAL, file=sys.stderr)
    ledger = open_ledger(settings.cache_dir, settings.key)
    states = ledger.states()
    cached = stamp(settings, [judge(one, states.get(one.key, State()), starting=True) for one in settings.sources])
    streams = StandardStreams()
    wire = Wire(streams.write, lambda: ledger, lambda: cached, repeats=not flags.get("no_reply_cache"))
    # A folder may have been edited since the last run, and looking takes only a moment.
    folders = {one.name for one in settings.sources if one.location.kind == "folder" and not one.embedded}
    if not folders:
        threading.Thread(target=wire.pump, args=(streams,), daemon=True).start()
        wire.needs_sdk.wait(_OPENING_PAUSE)
        if wire.ended and wire.is_idle() and not wire.has_streams():
            return
    library = _open(settings, ledger, flags, states)
    known = [library.snapshot]
    try:
        _start(library, load)
        wire.ledger, wire.stamp = lambda: library.publisher.ledger, lambda: library.snapshot.stamp

        def pump_once_folders_are_read() -> None:
            library.wait(lambda: not folders & library.starting(), _FOLDER_HOLD)
            known[:] = [library.snapshot] * len(known)  # Unless the SDK has started meanwhile.
            wire.pump(streams)

        if folders:
            threading.Thread(target=pump_once_folders_are_read, daemon=True).start()
        from skillpack.server.stdio import serve_stdio

        def run(service: "Service", usage: "Usage", cache: "ReplyCache", stop: "asyncio.Event") -> Awaitable[None]:
            wire.usage, wire.cache = usage, cache
            seen = known.pop()
            return serve_stdio(service, wire, seen if wire.used_store else None, stop)

        _run(library, flags, run, streams.give_up_if_stuck)
    finally:
        library.stop()


def _serve_http(load: Callable[[], Settings], flags: Flags) -> None:
    from skillpack.server.http import exposure

    given = {key: flags[key] for key in exposure.Listening._fields if key in flags}
    listening = exposure.Listening(*flags.get("addr", ()), **given)._replace(allowed_hosts=flags.get("allow_host", ()))
    settings = load()
    exposure.check(settings, listening)
    listener = exposure.bind(listening)
    library = _open(settings, open_ledger(settings.cache_dir, settings.key), flags)

    def load_safely() -> Settings:
        exposure.check(edited := load(), listening, library.settings)
        return edited

    try:
        _start(library, load_safely)
        import logging

        from skillpack.server.http.app import App, serve_http

        def run(service: "Service", usage: "Usage", cache: "ReplyCache", stop: "asyncio.Event") -> Awaitable[None]:
            host = f"[{listening.host}]" if ":" in listening.host else listening.host or "0.0.0.0"
            logging.getLogger(__name__).info("listening on http://%s:%d/mcp", host, listener.getsockname()[1])
            return serve_http(App(service, listening, usage, cache), service, listener, stop)

        _run(library, flags, run)
    finally:
        library.stop()


def _open(settings: Settings, ledger: Ledger, flags: Flags, states: dict[str, State] | None = None) -> "Library":
    from skillpack.cli import logs
    from skillpack.snapshots.library import Library

    logs.configure(flags)
    return Library(settings, ledger, states)


def _start(library: "Library", load: Callable[[], Settings]) -> None:
    from skillpack.snapshots.keeper import Keeper

    _share_one_heap()
    library.start(follow=True)
    Keeper(library, load).start()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: library.sync_now())


def _share_one_heap() -> None:
    """glibc would give each thread a heap of its own, and keep what is freed in one from the others."""
    if sys.platform == "linux":
        import ctypes

        arena_max = -8
        with suppress(AttributeError):  # Another C library.
            ctypes.CDLL(None).mallopt(arena_max, 1)


def _run(
    library: "Library",
    flags: Flags,
    transport: Callable[..., Awaitable[None]],
    interrupt: Callable[[], None] = lambda: None,
) -> None:
    import asyncio
    import gc

    from skillpack.server.replies import ReplyCache
    from skillpack.server.service import Service
    from skillpack.server.usage import Usage

    toolsets: list[Toolset] = []

    def toolset(settings: Settings) -> "Toolset | None":
        wanted = settings.skill_tools or settings.upstreams or any(source.scripts for source in settings.sources)
        if wanted and not toolsets:
            from skillpack.toolkit.toolset import Toolkit

            toolsets.append(Toolkit())
        return toolsets[0] if toolsets else None

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def end(*_: object) -> None:
            interrupt()
            loop.call_soon_threadsafe(stop.set)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, end)
        usage = Usage(library, log_loads=flags.get("log_format") == "json")
        cache = ReplyCache(0) if flags.get("no_reply_cache") else ReplyCache()
        library.listeners.append(lambda: cache.keep_only(library.snapshot.stamp))
        try:
            await transport(Service(library, _STARTED_AT, toolset), usage, cache, stop)
        finally:
            for opened in toolsets:
                await opened.close()

    gc.freeze()  # What the imports made stays for good, so no collection need look at it.
    if sys.platform == "win32":
        from asyncio import new_event_loop
    else:
        from uvloop import new_event_loop
    new_event_loop().run_until_complete(main())
