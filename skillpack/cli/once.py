"""Sync once, for the commands that then print something."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from skillpack.cli import logs, output
from skillpack.cli.options import Flags
from skillpack.errors import DamagedError
from skillpack.settings.model import Settings
from skillpack.snapshots.library import Library

_T = TypeVar("_T")


@contextmanager
def synced(settings: Settings, flags: Flags, *, follow: bool = False) -> Iterator[Library]:
    logs.configure(flags)
    library = Library(settings)
    try:
        with output.progress() as progress:
            library.start(follow=follow, progress=progress)
            library.wait(lambda: not library.starting())
        yield library
    finally:
        library.stop()


def reading(library: Library, read: Callable[[], _T]) -> _T:
    """Where the cache turns out to be damaged, fill it again and read once more."""
    try:
        return read()
    except DamagedError as error:
        library.recover(error)
        library.wait(lambda: not library.starting())
        return read()


def report_failures(library: Library) -> int:
    failed = [standing for standing in library.snapshot.standings if standing.error]
    for standing in failed:
        output.complain(standing.notice(admin=True))
    return 1 if failed else 0
