"""`parse`, `inspect` and `build`."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict

from skillpack.cli import output
from skillpack.cli.once import reading, report_failures, synced
from skillpack.cli.options import Flags
from skillpack.cli.wiring import first, settings_for
from skillpack.errors import UsageError
from skillpack.snapshots.library import Library
from skillpack.snapshots.watcher import Watcher
from skillpack.toolkit import documents, inputs, project, schemas
from skillpack.toolkit.documents import Declaration


class _Input:
    """The files and sources that a command was given."""

    def __init__(self, command: str, words: list[str], flags: Flags) -> None:
        if not flags.keys() & {"config", "skills_dir"} and not os.environ.get("SKILLPACK_SOURCES"):
            first(words, command, "INPUT")
        self._flags, self._mode = flags, flags.get("mode", "tolerant")
        self._files = [path for path in map(os.path.expanduser, words) if _is_document(path)]
        sources = [word for word in words if os.path.expanduser(word) not in self._files]
        # A strict sync would drop a faulty skill, which must be reported instead.
        self._settings = settings_for(sources, flags | {"mode": "tolerant"})
        self._syncs = bool(sources or not words)
        self._folders = {
            source.name: (os.path.join(source.location.address, source.location.path), source.reading)
            for source in self._settings.sources
            if self._syncs and source.location.kind == "folder" and not source.embedded
        }
        self._library: Library | None = None

    @contextmanager
    def opened(self, changed: Callable[[], None] | None = None) -> Iterator[None]:
        with ExitStack() as stack:
            if self._syncs:
                self._library = stack.enter_context(synced(self._settings, self._flags, follow=bool(changed)))
            if changed and self._library:
                self._library.listeners.append(changed)
            folders = (folder for folder, _ in self._folders.values())
            places = (*folders, *(os.path.dirname(os.path.abspath(file)) for file in self._files))
            if changed and places:
                stack.callback(Watcher(places, self._settings.cache_dir, changed).stop)
            yield

    def read(self) -> list[Declaration]:
        limits, found = self._settings.limits, []
        if library := self._library:
            found += reading(library, lambda: list(inputs.from_view(library.snapshot.view())))
            with_skills = {held.part.source for held in library.snapshot.view().skills.values()}
            for name, (folder, choice) in self._folders.items():
                found += inputs.from_folder(folder, choice, limits, beside_skills=name in with_skills)
        found += [inputs.from_file(file, file, limits) for file in self._files]
        inputs.name_apart(found)
        if self._mode == "semantic":
            from skillpack.toolkit import model, semantic

            semantic.fill_all(found, model.configured(self._settings))
        for one in found:
            documents.judge(one, strict=self._mode == "strict")
        return found

    def sync_errors(self) -> list[str]:
        return [standing.error for standing in self._library.snapshot.standings] if self._library else []

    def failed(self, found: list[Declaration], *, warn: bool = False) -> bool:
        """Says why, on standard error."""
        faults = [fault for one in found for fault in one.diagnostics]
        for fault in faults:
            if fault.severity == "error" or (warn and fault.severity == "warning"):
                place = f"{fault.path}:{fault.line}: {fault.severity}"
                output.complain(f"{place}: {fault.message} [{fault.code}]. {fault.fix}")
        if self._library and report_failures(self._library):
            return True
        if not found:
            output.complain("found no skill and no Markdown file. Check the path.")
        return not found or any(fault.severity == "error" for fault in faults)


def _is_document(path: str) -> bool:
    """One that is missing is reported as a file, unless it looks like an address."""
    is_file = os.path.isfile(path) if ":" in path[2:] else not os.path.isdir(path)
    return is_file and path.lower().endswith(inputs.SUFFIXES)


def parse(words: list[str], flags: Flags) -> int:
    return _print(_Input("parse", words, flags), with_tools=False)


def inspect(words: list[str], flags: Flags) -> int:
    return _print(_Input("inspect", words, flags), with_tools=True)


def _print(given: _Input, *, with_tools: bool) -> int:
    with given.opened():
        found = given.read()
        output.say_json(_described(found, with_tools=with_tools))
        return int(given.failed(found))


def _described(found: list[Declaration], *, with_tools: bool = True) -> dict[str, object]:
    tools = {"tools": [schemas.tool(one) for one in found if one.is_tool]} if with_tools else {}
    return {**tools, "results": [documents.report(one) for one in found]}


def build(words: list[str], flags: Flags) -> int:
    given = _Input("build", words, flags)
    if "out" not in flags:
        raise UsageError("build needs a folder to write: skillpack build INPUT --out DIR")
    out = os.path.realpath(os.path.expanduser(flags["out"]))
    if not flags.get("watch"):
        with given.opened():
            return _build(given, given.read(), out, flags)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    changed, built = threading.Event(), None
    with suppress(KeyboardInterrupt), given.opened(changed.set):
        while True:
            found = given.read()
            if (state := (found, given.sync_errors())) != built:
                built = state
                _build(given, found, out, flags)
            changed.wait()
            changed.clear()
    return 0


def _build(given: _Input, found: list[Declaration], out: str, flags: Flags) -> int:
    as_json = flags.get("json") or "format" in flags
    failed, tools = given.failed(found, warn=not as_json), [one for one in found if one.is_tool]
    report = project.Report() if failed else project.build(tools, out, flags.get("transport", "both"))
    if as_json:
        output.say_json(_described(found) | asdict(report))
    elif not failed:
        output.say(f"{len(tools)} tools in {out}: {len(report.written)} files written, {len(report.removed)} removed")
        for name in report.kept:
            output.say(f"kept {name}, which has been edited")
    if failed:
        output.complain(f"nothing was written to {out}")
    return int(failed)
