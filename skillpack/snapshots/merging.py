"""Settle a source's state, between what this process has just seen and what others have recorded.

`synced_at` orders revisions: a failed sync saw none, however late it looked. A time that is still to come was
written before the clock was put back, and says nothing.
"""

import time

from skillpack.settings.model import Source
from skillpack.snapshots.jobs import Outcome
from skillpack.snapshots.states import State, judge


def after_sync(before: State, outcome: Outcome, started: float, *, asked: bool = True) -> State:
    if not asked and before.served and outcome.served:  # Nothing is known that was not known before.
        return before._replace(served=outcome.served)
    synced_at = outcome.synced_at if outcome.served else before.synced_at
    return State(outcome.served or before.served, synced_at, started, outcome.error or outcome.warning, outcome.refused)


def is_newer(source: Source, state: State, than: float) -> bool:
    """Whether a state has a revision that was seen after that time, and that this process may serve."""
    return than < state.synced_at <= time.time() and judge(source, state, starting=False).served is not None


def is_ahead(earlier: State, state: State) -> bool:
    """Whether a source moved on to another revision while it had other settings."""
    revisions = {one.served.revision for one in (earlier, state) if one.served}
    return earlier.synced_at > state.synced_at and len(revisions) == 2
