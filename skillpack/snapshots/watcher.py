"""Notice edits to folder sources as they happen. Polling still catches whatever the system does not report."""

import logging
import os
import threading
from collections.abc import Callable

_QUIET_MS = 200
_LONGEST_BURST_MS = 3000
logger = logging.getLogger(__name__)


class Watcher:
    def __init__(self, folders: tuple[str, ...], ignored: str, changed: Callable[[], None]) -> None:
        self.folders = folders
        self._ignored = (os.path.join(os.path.realpath(ignored), ""), f"{os.sep}.git{os.sep}")
        self._changed = changed
        self._stopped = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.ERROR)
        try:
            events = watchfiles.watch(
                *self.folders,
                watch_filter=lambda _, path: not any(part in path for part in self._ignored),
                debounce=_LONGEST_BURST_MS,
                step=_QUIET_MS,
                stop_event=self._stopped,
                rust_timeout=_QUIET_MS,
                yield_on_timeout=True,
                raise_interrupt=False,
                ignore_permission_denied=True,
            )
            # The first round also covers what changed between the sync and the start of the watch.
            for number, changes in enumerate(events):
                if any((watchfiles.Change.deleted, folder) in changes for folder in self.folders):
                    raise FileNotFoundError
                if changes or not number:
                    self._changed()
        except FileNotFoundError:
            # A watch dies with its folder, and a new folder may have the same inode. The next sync starts another.
            self.folders = ()
            self._changed()
        except (OSError, RuntimeError) as error:
            logger.warning("cannot watch %s (%s), so edits show at the next poll", self.folders[0], error)
            self.folders = ()
