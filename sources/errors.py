"""How a source fails. Each message names its cause and the next step."""


class SourceError(Exception):
    """This sync failed. `retry_after` is how long the host asked to be left alone, in seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class FileError(Exception):
    """One file cannot be served; the rest of the source can. `code` is stable."""

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(message)
        self.code = code
        self.fix = fix


class BusyError(Exception):
    """A file is still being written: look again soon."""
