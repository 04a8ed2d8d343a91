"""When a source's next sync is due."""

import random

from skillpack.settings.model import Settings, Source
from skillpack.snapshots.jobs import Outcome

_JITTER = 0.1
_LONGEST_BACKOFF = 300
_LONGEST_PAUSE = 86400
_FIRST_RETRY = 2
_BUSY_RETRY = 0.3
_BUSY_TRIES = 15
"""Without polling, how often a file that was being written is looked at again."""


def interval(source: Source, settings: Settings) -> float:
    chosen = settings.poll if source.poll is None else source.poll
    # A healthy source must not go stale between two polls.
    return min(chosen, source.max_stale / 2) if source.max_stale else chosen


def backoff(interval: float, failures: int, *, serving: bool) -> float:
    """The first retry comes no later than a normal poll, and much sooner while nothing is served."""
    first = interval if serving else min(interval, _FIRST_RETRY)
    return float(min(first * 2 ** min(failures - 1, 20), max(interval, min(interval * 8, _LONGEST_BACKOFF))))


def pause(interval: float, outcome: Outcome, setbacks: int, *, serving: bool) -> float | None:
    """How long to leave a source alone, after `setbacks` failed or unfinished syncs in a row. None is for good."""
    delay = interval
    if outcome.busy and (interval or setbacks <= _BUSY_TRIES):
        delay = min(interval or _LONGEST_PAUSE, _BUSY_RETRY * 1.3 ** min(setbacks - 1, 40))
    elif outcome.error and not outcome.refused:
        delay = backoff(interval, setbacks, serving=serving)
    return min(delay * random.uniform(1 - _JITTER, 1), _LONGEST_PAUSE) if delay else None
