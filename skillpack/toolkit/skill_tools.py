"""Skills as tools of their own, while serving."""

import asyncio
import time
from typing import Any, NamedTuple

from cachetools import LRUCache

from skillpack.server.activation import activate
from skillpack.server.call import Call
from skillpack.server.text import TEXT_LIMIT
from skillpack.server.tools import Json, text_result
from skillpack.snapshots.view import Held
from skillpack.toolkit import inputs, schemas
from skillpack.toolkit.package.calling import call_block, checked

_MOST_VIEWS = 16
_TURN_SECONDS = 0.002
_ANNOTATIONS = {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False}


class _Signature(NamedTuple):
    tool: Json
    usage: dict[str, Any]
    executable: bool


class _Offer(NamedTuple):
    skill: str
    tool: Json
    usage: dict[str, Any]


class SkillTools:
    """Each version of a skill is read once, so a swap costs only what it changed."""

    def __init__(self) -> None:
        self._signatures: dict[str, _Signature] = {}
        self._offers: LRUCache[object, dict[str, _Offer]] = LRUCache(_MOST_VIEWS)
        self._snapshot = ""
        self._reading = asyncio.Lock()

    async def describe(self, call: Call) -> list[Json]:
        return [offer.tool for offer in (await self._offered(call)).values()]

    async def run(self, call: Call, name: str, arguments: Json) -> Json | None:
        if (offer := (await self._offered(call)).get(name)) is None:
            return None
        block = call_block(offer.usage, checked(offer.tool["inputSchema"], arguments))
        instructions = activate(call, call.skill(offer.skill), limit=TEXT_LIMIT - len(block.encode()) - 2)
        return text_result(f"{instructions}\n\n{block}")

    async def _offered(self, call: Call) -> dict[str, _Offer]:
        if not (which := call.settings.skill_tools):
            return {}
        key = which, call.view.id, *(part.source for part in call.view.parts)
        if key not in self._offers:
            async with self._reading:
                if key not in self._offers:
                    self._forget_the_past(call)
                    self._offers[key] = await self._read(call, which)
        return self._offers[key]

    async def _read(self, call: Call, which: str) -> dict[str, _Offer]:
        """A large catalog takes seconds, so other requests get their turns meanwhile."""
        offers, turn_began = {}, time.monotonic()
        for held in call.view.listed:
            signature = self._signature(held)
            if which == "all" or signature.executable:
                name = schemas.tool_name(held.name)
                offers[name] = _Offer(held.name, signature.tool | {"name": name}, signature.usage)
            if time.monotonic() - turn_began > _TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.monotonic()
        return offers

    def _signature(self, held: Held) -> _Signature:
        if (signature := self._signatures.get(held.item.version)) is None:
            declaration = inputs.from_held(held)
            executable = str(declaration.setting("type")).strip().lower() == "executable"
            tool = schemas.tool(declaration) | {"annotations": _ANNOTATIONS}
            signature = self._signatures[held.item.version] = _Signature(tool, declaration.usage(), executable)
        return signature

    def _forget_the_past(self, call: Call) -> None:
        if call.snapshot.id != self._snapshot:
            self._snapshot = call.snapshot.id
            self._offers.clear()
            live = {item.version for catalog in call.snapshot.catalogs.values() for item in catalog.manifest.skills}
            self._signatures = {version: one for version, one in self._signatures.items() if version in live}
