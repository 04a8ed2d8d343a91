"""The `skillpack` command."""

import os
import sys
from importlib import import_module

from skillpack.cli.options import COMMANDS, parse
from skillpack.errors import CacheError, UsageError
from sources.errors import SourceError


def main() -> None:
    try:
        name, words, flags = parse(sys.argv[1:])
        module, function = COMMANDS[name].handler.split(":")
        status = getattr(import_module(f"skillpack.cli.{module}"), function)(words, flags)
        sys.stdout.flush()
    except (UsageError, SourceError, CacheError) as error:
        from skillpack.cli.output import complain

        complain(str(error))
        status = 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As after `| head`.
        status = 0
    if sys.stderr:
        sys.stderr.flush()
    # Threads may be blocked on input or in native code, and nothing is left that a slower exit would save.
    os._exit(status)
