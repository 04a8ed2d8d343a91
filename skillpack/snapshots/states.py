"""What each source serves, kept apart from how its last sync went."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from skillpack.hashing import fingerprint
from skillpack.settings.model import Settings, Source

_DOUBTFUL_AFTER = 3600


class Served(NamedTuple):
    """One revision of one source, read and ready."""

    store: str
    catalog: str
    digest: str
    """Of what is served, wherever it came from."""
    revision: str
    subject: str = ""
    skills: int = 0
    commands: int = 0
    pin: str = ""
    """The lock file's digest that this was checked against."""


class State(NamedTuple):
    served: Served | None = None
    synced_at: float = 0
    """When the source was last seen to be at the served revision."""
    checked_at: float = 0
    error: str = ""
    refused: str = ""
    """A revision that was fetched and failed a check."""


class Standing(NamedTuple):
    """A source's state, judged by today's settings."""

    source: Source
    state: State
    served: Served | None
    error: str
    pending: bool
    """Nothing is served yet, and the first sync is still running."""

    @property
    def name(self) -> str:
        return self.source.name

    def may_have_moved(self) -> bool:
        """Whether what is served went unchecked for long enough to be in doubt."""
        can_move = not (self.source.pin or self.source.location.is_fixed or self.source.embedded)
        return bool(self.served) and can_move and not 0 <= time.time() - self.state.synced_at <= _DOUBTFUL_AFTER

    def doubt(self) -> str:
        since = timestamp(self.state.synced_at)
        return f"The source {self.name} has yet to answer, so its skills may be stale (last synced {since})."

    def notice(self, *, admin: bool) -> str:
        """What an agent must know of this source's health, if anything. Only an admin learns addresses and causes."""
        if self.pending:
            return f"The source {self.name} is still on its first sync, so its skills are missing for now."
        if not self.error:
            return ""
        cause = f" Cause: {self.error}" if admin else " The server's operator can see why."
        if not self.served:
            return f"The source {self.name} failed to sync, so its skills are unavailable.{cause}"
        # A stale hub answers every poll, so that time would mislead, and would move the stamp each time.
        has_answered = self.state.synced_at >= self.state.checked_at
        since = "" if has_answered else f" (last synced {timestamp(self.state.synced_at)})"
        return f"The source {self.name} is failing to sync, so its skills may be stale{since}.{cause}"


def judge(source: Source, state: State, *, starting: bool) -> Standing:
    served, error = state.served, state.error
    if source.problem:
        return Standing(source, state, None, source.problem, False)
    if served and source.pin and (served.revision, served.pin) != source.pin:
        served = None
    fixed = source.pin or source.location.is_fixed
    if served and source.max_stale and not fixed and time.time() - state.synced_at > source.max_stale:
        since = timestamp(state.synced_at)
        cause = error or "Nothing has synced it since: leave polling on, and do not pass --offline"
        served, error = None, f"not served, as its last sync, at {since}, is older than max_stale. {cause}"
    pending = starting and not served
    return Standing(source, state, served, "" if pending else error, pending)


def snapshot_id(served: Iterable[Served | None]) -> str:
    return fingerprint([one.digest for one in served if one])[:16]


def stamp(settings: Settings, standings: Iterable[Standing]) -> str:
    """Changes whenever any reply could."""
    sources = [
        (one.source.key, one.source.groups, one.source.scripts, one.served and one.served[:2], one.notice(admin=True))
        for one in standings
    ]
    tools = settings.skill_tools, [(name, dict(upstream)) for name, upstream in settings.upstreams.items()]
    return fingerprint(sources, settings.catalog_budget, settings.directories, settings.auth, tools)[:32]


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
