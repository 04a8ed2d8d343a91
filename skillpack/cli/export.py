"""`export`."""

import os
import signal
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from skillpack.cli import output
from skillpack.cli.once import reading, report_failures, synced
from skillpack.cli.options import Flags
from skillpack.cli.wiring import settings_for
from skillpack.errors import UsageError
from skillpack.hashing import fingerprint
from skillpack.snapshots.export import Report
from skillpack.snapshots.export import export as write_out
from skillpack.snapshots.keeper import Keeper
from skillpack.snapshots.library import Library
from skillpack.snapshots.store import locked


def export(words: list[str], flags: Flags) -> int:
    if "out" not in flags:
        raise UsageError("export needs a folder to write: skillpack export --out DIR")
    out, load = os.path.realpath(os.path.expanduser(flags["out"])), partial(settings_for, words, flags)
    settings = load()
    for source in settings.sources:
        folder = os.path.realpath(os.path.join(source.location.address, source.location.path))
        if source.location.kind == "folder" and os.path.join(out, "").startswith(os.path.join(folder, "")):
            raise UsageError(f"--out lies inside the source {source.name}, which would read it back. Choose another.")
    with synced(settings, flags, follow=flags.get("watch", False)) as library:
        if not flags.get("watch"):
            report = _once(library, out, flags)
            return report_failures(library) or int(bool(report.kept or report.failed))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        Keeper(library, load).start()
        with suppress(KeyboardInterrupt):
            while True:
                stamp = library.snapshot.stamp
                in_the_way = [os.path.join(out, name) for name in _once(library, out, flags).kept]
                report_failures(library)
                while library.snapshot.stamp == stamp and all(map(os.path.lexists, in_the_way)):
                    library.wait(lambda: library.snapshot.stamp != stamp, 1)  # noqa: B023
        return 0


def _once(library: Library, out: str, flags: Flags) -> Report:
    with locked(library.publisher.ledger.root, f"export-{fingerprint(out)[:8]}"):
        report = reading(library, lambda: write_out(library.snapshot, out))
    if flags.get("json"):
        output.say_json(asdict(report))
    else:
        output.say(
            f"{len(report.written)} written, {len(report.removed)} removed, {report.unchanged} unchanged in {out}"
        )
    for name, (path, *others) in report.incomplete.items():
        missing = f"{path} and {len(others)} more" if others else path
        output.complain(f"{name} is exported without {missing}. Move what it needs into its own folder.")
    for name, reason in report.kept.items():
        output.complain(f"left {os.path.join(out, name)} alone, because {reason}. Move it away to have it exported.")
    for name, reason in report.failed.items():
        output.complain(f"cannot write a file of {name} ({reason}). Rename that file in its source.")
    return report
