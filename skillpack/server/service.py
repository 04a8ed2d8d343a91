"""Run handlers on the current snapshot, waiting for a sync only where the answer needs it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto
from typing import TypeVar

from skillpack.errors import DamagedError, IndexingError, MissingError
from skillpack.server.call import Call
from skillpack.server.replies import Caller, Ticket
from skillpack.server.tools import Toolset
from skillpack.settings.model import Settings
from skillpack.snapshots.library import Library
from skillpack.snapshots.lookup import INDEX_PAUSE
from skillpack.snapshots.states import Standing

_T = TypeVar("_T")
OPENING_HOLD = 4.5
"""From the process's start, so that a handshake is answered within five seconds of the spawn."""
FRESHNESS_HOLD = 2
_CATCH_UP_EVERY = 5
_CATCH_UP_HOLD = 3
_REPAIR_HOLD = 20
_LAST_WORD = 1
"""Beyond a sync's deadline, for it to say how it ended."""


class Need(Enum):
    """What a request needs of the sources that are still on their first sync."""

    OPENING = auto()
    """Whatever comes soon; a notification follows with the rest."""
    LIST = auto()
    ITEM = auto()
    """Nothing, if another source has it."""


class Service:
    def __init__(self, library: Library, started_at: float, toolset: Callable[[Settings], Toolset | None]) -> None:
        self.library = library
        self.closing = False
        self._toolset = toolset
        self._started_at = started_at
        self._fresh_by: float | None = None
        self._caught_up_at = -math.inf, 0.0
        """By the monotonic clock, and by the wall clock that states are dated with."""
        self._loop = asyncio.get_running_loop()
        self._synced, self._swapped = self._loop.create_future(), self._loop.create_future()
        self._stamp, self._swapped_at = library.snapshot.stamp, -math.inf
        library.listeners.append(self._from_any_thread)

    @property
    def swapped_at(self) -> float:
        """By the monotonic clock. Another thread swaps, so the loop may not have heard of it yet."""
        return self._swapped_at if self._stamp == self.library.snapshot.stamp else time.monotonic()

    def toolset(self, call: Call) -> Toolset | None:
        return self._toolset(call.settings)

    def close(self) -> None:
        self.closing = True
        self._wake()

    async def next_swap(self, stamp: str) -> None:
        while self.library.snapshot.stamp == stamp and not self.closing:
            await asyncio.shield(self._swapped)

    async def answer(
        self, ticket: Ticket, need: Need, handler: Callable[[Call], Awaitable[_T] | _T], *, slow: bool = False
    ) -> _T:
        """A `slow` handler runs in a thread, so that it holds up no other request."""
        if self.library.starting():
            await self._hold(ticket.caller, need)
        repaired = caught_up = False
        asked_at = time.monotonic()
        while True:
            call = Call(self.library, ticket)
            try:
                outcome = await asyncio.to_thread(handler, call) if slow else handler(call)
                result: _T = await outcome if isinstance(outcome, Awaitable) else outcome
            except MissingError as error:
                patience = asked_at + call.settings.timeout + _LAST_WORD - time.monotonic()
                if self._pending(ticket.caller) and not self.closing and patience > 0:
                    await self.until(lambda: self.library.snapshot is not call.snapshot, patience)  # noqa: B023
                elif self.library.snapshot.stamp == call.snapshot.stamp:
                    if caught_up or not error.perhaps_newer:
                        raise
                    caught_up = True
                    await self._catch_up(ticket.caller)
            except IndexingError:
                if (waited := time.monotonic() - asked_at) > call.settings.timeout or self.closing:
                    raise
                await asyncio.sleep(min(INDEX_PAUSE + waited / 20, 1))
            except DamagedError as error:
                if repaired:
                    raise
                repaired = True
                await asyncio.to_thread(self.library.recover, error)
                await self.until(lambda: not self.library.starting(), _REPAIR_HOLD)
            else:
                pending = any(one.pending for one in call.snapshot.visible(ticket.caller.groups))
                ticket.stamp = call.snapshot.stamp if call.repeatable and not pending else ""
                return result

    async def until(self, condition: Callable[[], bool], seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition() and not self.closing:
                    await asyncio.shield(self._synced)

    async def _hold(self, caller: Caller, need: Need) -> None:
        def is_doubtful(standing: Standing) -> bool:
            """Whether what was cached may well be out of date."""
            if standing.source.location.kind == "folder":
                return not standing.source.embedded or need is not Need.OPENING
            return need is not Need.OPENING and standing.may_have_moved()

        def is_fresh() -> bool:
            starting = self.library.starting()
            return not any(one.name in starting and one.served and is_doubtful(one) for one in self._visible(caller))

        def has_enough() -> bool:
            return not self._pending(caller) or any(
                one.served and not one.source.embedded for one in self._visible(caller)
            )

        opening_left = self._started_at + OPENING_HOLD - time.monotonic()
        if need is Need.OPENING:
            await self.until(is_fresh, self._started_at + FRESHNESS_HOLD - time.monotonic())
            await self.until(lambda: not self._pending(caller), self._started_at + OPENING_HOLD - time.monotonic())
            return
        self._fresh_by = self._fresh_by or time.monotonic() + FRESHNESS_HOLD
        await self.until(is_fresh, self._fresh_by - time.monotonic())
        if need is Need.LIST:
            await self.until(lambda: not self._pending(caller), opening_left)
            await self.until(has_enough, self.library.settings.timeout + _LAST_WORD)

    async def _catch_up(self, caller: Caller) -> None:
        """Another replica may have seen a push that this one has not polled for yet."""
        library = self.library
        polled = (one for one in self._visible(caller) if not one.source.embedded and not one.source.pin)
        names = {one.name for one in polled if (poller := library.pollers.get(one.name)) and poller.interval}
        if time.monotonic() - self._caught_up_at[0] >= _CATCH_UP_EVERY:
            self._caught_up_at = time.monotonic(), time.time()
            library.sync_now(names)
        began, asked_at = self._caught_up_at

        def has_looked() -> bool:
            return all(one.state.checked_at >= asked_at for one in self._visible(caller) if one.name in names)

        await self.until(has_looked, began + _CATCH_UP_HOLD - time.monotonic())

    def _visible(self, caller: Caller) -> list[Standing]:
        return self.library.snapshot.visible(caller.groups)

    def _pending(self, caller: Caller) -> bool:
        return any(standing.pending for standing in self._visible(caller))

    def _from_any_thread(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        synced, self._synced = self._synced, self._loop.create_future()
        synced.set_result(None)
        stamp, self._stamp = self._stamp, self.library.snapshot.stamp
        if stamp != self._stamp or self.closing:
            self._swapped_at = time.monotonic()
            swapped, self._swapped = self._swapped, self._loop.create_future()
            swapped.set_result(None)
