"""`execute_skill_script`."""

import asyncio
import json
import os
import tempfile
from pathlib import Path, PurePosixPath

from skillpack.errors import UsageError
from skillpack.server.call import Call
from skillpack.server.tools import Json, text_result
from skillpack.settings.model import Scripts
from skillpack.snapshots.directories import materialise
from skillpack.snapshots.view import Held
from skillpack.toolkit import process, sandbox
from skillpack.toolkit.package.calling import checked
from skillpack.toolkit.schemas import object_schema

_AT_ONCE = 4
_LONGEST_PARAMS = 100_000  # Linux takes 128 KiB in one argument.
_TOOL: Json = {
    "name": "execute_skill_script",
    "description": "Run a Python script from a skill's scripts/ on the server. Returns its output and exit status.",
    "inputSchema": object_schema(
        {
            "skill_name": {"type": "string", "description": "The skill's name."},
            "script_name": {"type": "string", "description": "The script's path in scripts/, such as report.py."},
            "params": {"type": "object", "description": "Given to the script as one JSON argument."},
            "version": {"type": "string", "description": "The version that activate_skill returned."},
        },
        ["skill_name", "script_name"],
    ),
}


class ScriptRunner:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def describe(self, call: Call) -> list[Json]:
        return [_TOOL] if _allowed(call) else []

    async def run(self, call: Call, name: str, arguments: Json) -> Json | None:
        if name != _TOOL["name"] or not (allowed := _allowed(call)):
            return None
        given = checked(_TOOL["inputSchema"], arguments)
        held = call.skill(given["skill_name"].strip(), given.get("version", "").strip())
        if (scripts := allowed.get(held.part.source)) is None:
            raise UsageError(f"The scripts of {held.name} may not run here: its source does not have run_scripts.")
        script, params = _script(held, given["script_name"]), json.dumps(given.get("params", {}))
        if len(params) > _LONGEST_PARAMS:
            raise UsageError(f"params is longer than {_LONGEST_PARAMS} bytes of JSON. Send less.")
        try:
            async with asyncio.timeout(scripts.timeout):
                await self._places.acquire()
        except TimeoutError:
            raise UsageError(f"The server is busy with {_AT_ONCE} other scripts. Try again later.") from None
        try:
            folder = await asyncio.to_thread(materialise, held, held.skill())
            runner = _in_sandbox if scripts.sandboxed else _unsandboxed
            return _result(await runner(call, held, scripts, folder, script, params))
        except OSError as error:
            raise UsageError(f"The script could not be started ({error.strerror}). Tell the server's owner.") from None
        finally:
            self._places.release()


def _allowed(call: Call) -> dict[str, Scripts]:
    return {one.name: one.source.scripts for one in call.snapshot.visible(call.caller.groups) if one.source.scripts}


def _script(held: Held, typed: str) -> str:
    """It is looked up in the snapshot's records, never on a disk."""
    known = [file.path for file in held.skill().files if file.path.startswith("scripts/") and file.path.endswith(".py")]
    name = typed.strip().removeprefix("./")
    for path in (f"scripts/{name}", f"scripts/{name}.py", name, f"{name}.py"):
        if path in known:
            return path
    names = ", ".join(path.removeprefix("scripts/") for path in known[:50]) or "none"
    raise UsageError(f"The skill {held.name} has no Python script {typed[:200]!r} in scripts/. It has: {names}.")


def _environment(scripts: Scripts, python: str, folder: str, scratch: str) -> dict[str, str]:
    return {
        "PATH": os.pathsep.join([os.path.dirname(python), "/usr/local/bin", os.defpath]),
        "HOME": scratch,
        "TMPDIR": scratch,
        "SKILL_DIR": folder,
        "LANG": "C.UTF-8",
        **{f"PYTHON{flag}": "1" for flag in ("UTF8", "UNBUFFERED", "DONTWRITEBYTECODE")},
        **{name: os.environ[name] for name in (*scripts.env, "SYSTEMROOT") if name in os.environ},
    }


async def _in_sandbox(
    call: Call, held: Held, scripts: Scripts, folder: str, script: str, params: str
) -> process.Ending:
    private = os.path.expanduser("~"), call.settings.cache_dir, os.path.dirname(call.settings.config_path)
    before, after = await asyncio.to_thread(sandbox.command, scripts, private)
    # The files that the skill links to lie around it, in the one copy that is mounted.
    store = Path(held.part.catalog.store.folder)
    shelf, copy, *inner = Path(folder).relative_to(store).parts
    inside = PurePosixPath(sandbox.SKILL, *inner)
    command = [*before, "--ro-bind", str(store / shelf / copy), sandbox.SKILL, *after, str(inside / script), params]
    # Granted variables go by the environment, since anyone can read a process's arguments.
    environment = _environment(scripts, after[-1], str(inside), sandbox.SCRATCH)
    return await process.run(command, environment, "/", scripts)


async def _unsandboxed(
    call: Call, held: Held, scripts: Scripts, folder: str, script: str, params: str
) -> process.Ending:
    python = (await asyncio.to_thread(sandbox.python, scripts.python)).executable
    with tempfile.TemporaryDirectory(prefix="skillpack-", ignore_cleanup_errors=True) as scratch:
        command = [python, os.path.join(folder, script), params]
        return await process.run(command, _environment(scripts, python, folder, scratch), scratch, scripts)


def _result(ending: process.Ending) -> Json:
    pieces = [" ".join([f"Exit status {ending.exit_status}.", *ending.notes])]
    pieces += [f"{name}:\n{text}" for name, text in (("stdout", ending.stdout), ("stderr", ending.stderr)) if text]
    return text_result("\n".join(pieces), is_error=ending.exit_status != 0) | {"structuredContent": ending._asdict()}
