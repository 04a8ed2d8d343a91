"""Count each source's syncs as they end."""

from collections import Counter

from skillpack.settings.model import Source
from skillpack.snapshots.jobs import Outcome
from skillpack.snapshots.library import Library

OUTCOMES = ("ok", "failed", "refused")


class Syncs:
    def __init__(self, library: Library) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        """By the source's origin, and by outcome."""
        self.seconds: dict[str, float] = {}
        # Syncing starts before the server does.
        for standing in library.snapshot.standings:
            if (poller := library.pollers.get(standing.name)) and not poller.starting:
                self._count(standing.source, standing.state.error, standing.state.refused)
        library.observers.append(self._observe)

    def _observe(self, source: Source, outcome: Outcome, seconds: float) -> None:
        self._count(source, outcome.error, outcome.refused)
        self.seconds[source.origin] = seconds

    def _count(self, source: Source, error: str, refused: str) -> None:
        self.counts[source.origin, "refused" if refused else "failed" if error else "ok"] += 1
