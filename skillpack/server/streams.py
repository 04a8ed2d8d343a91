"""The protocol's pipes, taken for ourselves so that no stray print and no child process can touch them."""

import os
import stat
import sys
import threading
from contextlib import suppress


class StandardStreams:
    def __init__(self) -> None:
        self.input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        status = os.fstat(0)
        # An event loop makes what it reads non-blocking, which a two-way socket would pass on to the output.
        is_one_way = (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)) and not os.path.sameopenfile(0, 1)
        self.can_be_polled = os.name == "posix" and is_one_way
        if os.name == "posix":
            os.set_blocking(0, True)
            os.set_blocking(1, True)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
        self._mutex = threading.Lock()

    def give_up_if_stuck(self) -> None:
        """For a signal's handler: a write to a client that has stopped reading would start again, and never end."""
        if self._mutex.locked():
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())

    def write(self, data: bytes) -> None:
        with self._mutex, suppress(OSError):  # A client that has gone closes our input too.
            self._output.write(data)
            self._output.flush()
