"""Count requests and loads. These are plain numbers, because they are touched on every request."""

import logging
from bisect import bisect_left
from collections import Counter

from skillpack.server.replies import Caller, Load, Request
from skillpack.snapshots.library import Library

LATENCY_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_METHODS = frozenset(
    "initialize server/discover ping tools/list tools/call resources/list resources/read resources/templates/list "  # noqa: SIM905
    "resources/directory/read prompts/list prompts/get skills/list skills/get subscriptions/listen".split()
)
logger = logging.getLogger(__name__)


class Usage:
    def __init__(self, library: Library, *, log_loads: bool = False) -> None:
        self._library = library
        self._debug = logger.isEnabledFor(logging.DEBUG)
        self._log_loads = log_loads or self._debug
        self.requests: Counter[tuple[str, bool]] = Counter()
        """By method, and by whether they succeeded."""
        self.latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self.total_seconds = 0.0
        self.loads: Counter[tuple[str, str]] = Counter()
        """By source, and by name within that source."""

    def count(
        self, request: Request, caller: Caller, session: str, seconds: float, ok: bool, load: Load | None
    ) -> None:
        self.requests[request.method if request.method in _METHODS else "other", ok] += 1
        if request.method != "subscriptions/listen":
            self.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += 1
            self.total_seconds += seconds
        if self._debug:
            fields = request.method[:80], str(request.target)[:200], session or "-", seconds * 1000
            logger.debug("request method=%s target=%r session=%s duration=%.2fms", *fields)
        if load and ok:
            self.loads[load.source, load.name] += 1
            if self._log_loads:
                self._log(load, caller)

    def _log(self, load: Load, caller: Caller) -> None:
        served = next((one.served for one in self._library.snapshot.standings if one.name == load.source), None)
        revision = served.revision if served else None
        fields = {"event": "load", "caller": caller.name, "skill": load.name, "source": load.source}
        fields_with_version = {**fields, "version": load.version, "revision": revision}
        logger.info(
            "%s loaded %s from %s at %s", caller.name, load.name, load.source, revision, extra=fields_with_version
        )
