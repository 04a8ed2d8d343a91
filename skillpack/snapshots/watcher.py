"""Notice edits to folder sources as they happen. Polling still catches whatever the system does not report."""

import logging
import os
import threading
from collections.abc import Callable

from sources.location import Location
from sources.volume import volume_data

_QUIET_MS = 200
_LONGEST_BURST_MS = 3000
logger = logging.getLogger(__name__)


class SourceWatch:
    """A watcher that moves with its source's folders."""

    def __init__(self, place: Location, ignored: str, changed: Callable[[], None]) -> None:
        self._place, self._ignored, self._changed = place, ignored, changed
        self._watcher: Watcher | None = None
        self._stopped = False
        self._root = self._watched_root = self._real_root()

    def follow(self, folders: tuple[str, ...]) -> None:
        """Those that a sync has just read."""
        watcher = self._watcher
        if folders and (not watcher or (watcher.folders, self._watched_root) != (folders, self._root)):
            if watcher:
                watcher.stop()
            self._watcher, self._watched_root = Watcher(folders, self._ignored, self._changed), self._root
            if self._stopped:
                self.stop()

    def check_root(self) -> None:
        """A watch follows the folder that a link led to, not the link, so a flipped link is looked for."""
        if (root := self._real_root()) != self._root:
            self._root = root
            self._changed()

    def stop(self) -> None:
        self._stopped = True
        if self._watcher:
            self._watcher.stop()

    def _real_root(self) -> object:
        folder = os.path.realpath(os.path.join(volume_data(os.path.realpath(self._place.address)), self._place.path))
        try:
            return folder, os.stat(folder).st_ino
        except OSError:
            return None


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
