"""Read and write the small text files that users keep."""

import os
import time

from skillpack.errors import UsageError

_RENAME_TRIES = 20


def read_text(path: str, what: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path} ({error.strerror}). Check its path.") from None
    except UnicodeError:
        raise UsageError(f"the {what} {path} is not UTF-8. Save it as UTF-8.") from None


def write_text(path: str, text: str) -> None:
    """Readers see the old text or the new, whatever happens meanwhile."""
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        rename(draft, path)
    except OSError as error:
        if os.path.exists(draft):
            os.remove(draft)
        raise UsageError(f"cannot write {path} ({error.strerror}). Make its folder writable.") from None


def rename(old: str, new: str) -> None:
    """On Windows a virus scanner's open handle makes a rename fail for a moment."""
    for tries_left in reversed(range(_RENAME_TRIES)):
        try:
            return os.replace(old, new)
        except PermissionError:
            if not tries_left:
                raise
            time.sleep(0.05)
    return None
