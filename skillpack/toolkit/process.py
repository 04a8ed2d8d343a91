"""Run a program within limits on time, memory, processes and output."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import psutil

from skillpack.server.text import clip
from skillpack.settings.model import Scripts

_TICK = 0.02
_TICKS_PER_CENSUS = 5
_MOST_PROCESSES = 64
_MOST_OUTPUT = 8 << 20
_STDOUT_KEPT = 24_000
_STDERR_KEPT = 6_000


class Ending(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str
    notes: list[str]
    """Of each limit that was met."""


async def run(command: Sequence[str], environment: Mapping[str, str], folder: str, limits: Scripts) -> Ending:
    # Files rather than pipes, which a child that is left behind could hold open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            passed = await _watch(process, (stdout, stderr), limits)
        finally:
            _end(process)
        notes = [f"It was stopped at the limit of {passed}."] if passed else []
        output = _kept(stdout, _STDOUT_KEPT, "first", "stdout", notes)
        errors = _kept(stderr, _STDERR_KEPT, "last", "stderr", notes)
    status = process.returncode
    return Ending(status if status >= 0 else 128 - status, output, errors, notes)


async def _watch(process: subprocess.Popen[bytes], outputs: Sequence[IO[bytes]], limits: Scripts) -> str:
    """Until it ends or passes a limit, which is then named."""
    deadline, ticks = time.monotonic() + limits.timeout, 0
    while process.poll() is None:
        if time.monotonic() > deadline:
            return f"{limits.timeout:g} seconds"
        if sum(map(_size, outputs)) > _MOST_OUTPUT:
            return f"{_MOST_OUTPUT >> 20} MB of output"
        if (ticks := ticks + 1) % _TICKS_PER_CENSUS == 0:
            sizes = await asyncio.to_thread(_census, process.pid)
            if len(sizes) > _MOST_PROCESSES:
                return f"{_MOST_PROCESSES} processes"
            if sum(sizes) > limits.memory:
                return f"{limits.memory >> 20} MB of memory"
        await asyncio.sleep(_TICK)
    return ""


def _family(pid: int) -> list[psutil.Process]:
    try:
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.Error:
        return []


def _census(pid: int) -> list[int]:
    """The memory of each process. The system's own limit holds for one at a time."""
    sizes = []
    for member in _family(pid):
        with suppress(psutil.Error):
            sizes.append(member.memory_info().rss)
    return sizes


def _end(process: subprocess.Popen[bytes]) -> None:
    for member in _family(process.pid) if process.poll() is None else ():
        with suppress(psutil.Error):
            member.kill()
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _kept(file: IO[bytes], room: int, end: str, name: str, notes: list[str]) -> str:
    size = _size(file)
    file.seek(max(0, size - room) if end == "last" else 0)
    text = file.read(room).decode(errors="replace")
    kept = clip(text, room) if end == "first" else clip(text[::-1], room)[::-1]
    if size > room or kept != text:
        notes.append(f"Only the {end} {room} bytes of {name} are shown, of {size}.")
    return kept
