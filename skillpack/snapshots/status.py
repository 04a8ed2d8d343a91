"""The report behind `status` and `/status`."""

from collections.abc import Collection
from typing import Any

from skillpack.snapshots.states import Standing, snapshot_id, timestamp
from skillpack.snapshots.view import Snapshot


def report(snapshot: Snapshot, groups: Collection[str] | None = None, *, admin: bool = True) -> dict[str, Any]:
    standings = snapshot.visible(groups)
    served = [standing.served for standing in standings]
    return {
        "snapshot": snapshot_id(served) if any(served) else None,
        "ready": is_ready(standings),
        "sources": [_source(standing, admin) for standing in standings],
    }


def is_ready(standings: Collection[Standing]) -> bool:
    return all(standing.served or standing.source.optional for standing in standings)


def _source(standing: Standing, admin: bool) -> dict[str, Any]:
    source, state, served = standing.source, standing.state, standing.served
    error = standing.error if admin or not standing.error else "the last sync failed"
    entry = {
        "name": source.name,
        "health": _health(standing),
        "revision": served.revision if served else None,
        "pinned": bool(source.pin or source.location.is_fixed),
        "skills": served.skills if served else 0,
        "commands": served.commands if served else 0,
        "synced_at": timestamp(state.synced_at) if state.synced_at else None,
        "checked_at": timestamp(state.checked_at) if state.checked_at else None,
        "error": error or None,
    }
    if admin:
        entry |= {
            "kind": source.location.kind,
            "location": repr(source.location),
            "subject": served.subject if served else None,
            "refused": state.refused or None,
        }
    return entry


def _health(standing: Standing) -> str:
    if standing.error:
        return "stale" if standing.served else "failed"
    return "ok" if standing.served else "syncing" if standing.pending else "not synced"
