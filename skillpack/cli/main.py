"""The `skillpack` command."""

import io
import os
import sys
from contextlib import suppress
from importlib import import_module

from skillpack.cli.options import COMMANDS, parse
from skillpack.errors import CacheError, UsageError
from sources.errors import SourceError


def main() -> None:
    _prepare_output()
    try:
        name, words, flags = parse(sys.argv[1:])
        module, function = COMMANDS[name].handler.split(":")
        status = getattr(import_module(f"skillpack.cli.{module}"), function)(words, flags)
        sys.stdout.flush()
    except (UsageError, SourceError, CacheError) as error:
        _complain(str(error))
        status = 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As after `| head`.
        status = 0
    except OSError as error:  # As when the output goes to a full disk.
        _complain(
            f"cannot use {error.filename or 'a file or the output'} ({error.strerror or error}). Check it and retry."
        )
        status = 1
    with suppress(OSError):
        sys.stderr.flush()
    # Threads may be blocked on input or in native code, and nothing is left that a slower exit would save.
    os._exit(status)


def _prepare_output() -> None:
    """Neither a closed stream nor a character that the locale lacks is a reason to fail."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _complain(text: str) -> None:
    from skillpack.cli.output import complain

    with suppress(OSError):
        complain(text)
