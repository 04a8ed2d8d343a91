"""Logs go to standard error, one line each, whatever a source or a caller put into them."""

import json
import logging
import os
import sys
from typing import TextIO

from skillpack.cli.options import Flags
from skillpack.cli.output import printable
from skillpack.snapshots.states import timestamp

_LEVELS = {"debug": logging.DEBUG, "warn": logging.WARNING, "warning": logging.WARNING, "error": logging.ERROR}
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{timestamp(record.created)} {record.levelname} {printable(record.getMessage())}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"time": timestamp(record.created), "level": record.levelname.lower(), "message": record.getMessage()}
        extra = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(fields | extra | trace, default=str)


class _Handler(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # A spinner stands in for it, to keep its own line apart.
        super().emit(record)


def configure(flags: Flags) -> None:
    level = _LEVELS.get(flags.get("log_level") or os.environ.get("LOG_LEVEL", "").strip().lower(), logging.INFO)
    handler = _Handler()
    handler.setFormatter(_Json() if flags.get("log_format") == "json" else _Text())
    # Below warnings, libraries log whole addresses and messages.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("skillpack").setLevel(level)
