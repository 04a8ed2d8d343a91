"""The further tools that the settings turn on. Each part is imported when it is first wanted."""

from typing import TYPE_CHECKING

from skillpack.errors import UsageError
from skillpack.server.call import Call
from skillpack.server.tools import Json
from skillpack.toolkit.package.calling import ArgumentError

if TYPE_CHECKING:
    from skillpack.toolkit.bridge import Bridge
    from skillpack.toolkit.scripts import ScriptRunner
    from skillpack.toolkit.skill_tools import SkillTools


class Toolkit:
    """Outlives edits of the settings, so each part reads them from the call."""

    def __init__(self) -> None:
        self._scripts: ScriptRunner | None = None
        self._bridge: Bridge | None = None
        self._skills: SkillTools | None = None

    def _parts(self, call: Call) -> "list[ScriptRunner | Bridge | SkillTools]":
        if not self._scripts and any(source.scripts for source in call.settings.sources):
            from skillpack.toolkit.scripts import ScriptRunner

            self._scripts = ScriptRunner()
        if not self._bridge and call.settings.upstreams:
            from skillpack.toolkit.bridge import Bridge

            self._bridge = Bridge()
        if not self._skills and call.settings.skill_tools:
            from skillpack.toolkit.skill_tools import SkillTools

            self._skills = SkillTools()
        return [part for part in (self._scripts, self._bridge, self._skills) if part]

    async def describe(self, call: Call) -> list[Json]:
        return [tool for part in self._parts(call) for tool in await part.describe(call)]

    async def run(self, call: Call, name: str, arguments: Json) -> Json | None:
        try:
            for part in self._parts(call):
                if (result := await part.run(call, name, arguments)) is not None:
                    return result
        except ArgumentError as error:
            raise UsageError(str(error)) from None
        return None

    async def close(self) -> None:
        if self._bridge:
            await self._bridge.close()
