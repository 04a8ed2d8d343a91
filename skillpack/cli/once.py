"""Sync once, for the commands that then print something."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from skillpack.cli import logs, output
from skillpack.cli.options import Flags
from skillpack.errors import DamagedError, IndexingError
from skillpack.settings.model import Settings
from skillpack.snapshots.library import Library
from skillpack.snapshots.lookup import INDEX_PAUSE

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
        for poller in library.pollers.values() if not follow else ():
            poller.tidy_and_wait(index=False)
    finally:
        library.stop()


def reading(library: Library, read: Callable[[], _T]) -> _T:
    """Waits for the search index. Where the cache turns out to be damaged, fills it again and reads once more."""
    repaired = False
    while True:
        try:
            return read()
        except IndexingError:
            time.sleep(INDEX_PAUSE)
        except DamagedError as error:
            if repaired:
                raise
            repaired = True
            library.recover(error)
            library.wait(lambda: not library.starting())


def report_failures(library: Library) -> int:
    failed = [standing for standing in library.snapshot.standings if standing.error]
    for standing in failed:
        output.complain(standing.notice(admin=True))
    return 1 if failed else 0
