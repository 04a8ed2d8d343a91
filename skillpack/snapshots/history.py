"""The snapshots that a configuration has served, and the skill versions that outlive them."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from skillpack.formats.records import Item
from skillpack.settings.model import Retention
from skillpack.snapshots.ledger import Ledger
from skillpack.snapshots.states import Served
from skillpack.snapshots.view import Held, Part

LEASE_SECONDS = 3600
UNUSED_SECONDS = 30 * 86400
"""How long the cache keeps what no configuration has used."""


class Share(NamedTuple):
    name: str
    key: str
    served: Served


class Kept(NamedTuple):
    id: str
    published_at: float
    shares: list[Share]
    counts: Mapping[str, int]
    """How many skills and commands it added, removed and changed."""
    number: int = 0

    def share(self, name: str) -> Share | None:
        return next((share for share in self.shares if share.name == name), None)


class History:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._database, self._config = ledger, ledger.database, ledger.config

    def snapshots(self, limit: int = -1) -> list[Kept]:
        """Newest first."""
        query = "SELECT number, data FROM snapshots WHERE config = ? ORDER BY number DESC LIMIT ?"
        return [self._kept(*row) for row in self._database.query(query, [self._config, limit])]

    def append(self, kept: Kept, last: Kept | None, retired: Iterable[Held], retention: Retention) -> None:
        """Add a snapshot after `last`, unless another process got there first. `retired` is what it no longer has."""
        with self._database.transaction() as connection:
            if self.snapshots(1) != ([last] if last else []):
                return
            self._keep_versions(connection, retired, last.number if last else 0, 0)
            for share in kept.shares:
                before = last.share(share.name) if last else None
                if share.served.pin and (not before or before.served.digest != share.served.digest):
                    self._forget_since(connection, share, kept)
            row = self._config, kept.published_at, self._ledger.encode(kept[:-1])
            connection.execute("INSERT INTO snapshots (config, published_at, data) VALUES (?, ?, ?)", row)
            self._trim(connection, retention, kept.published_at)

    def lease(self, handed_out: Iterable[Held]) -> None:
        """Keep versions that agents were told of, however many snapshots follow."""
        with self._database.transaction() as connection:
            last = connection.execute("SELECT max(number) FROM snapshots").fetchone()[0] or 0
            self._keep_versions(connection, handed_out, last, time.time() + LEASE_SECONDS)

    def versions(self, version: str) -> list[tuple[str, str, Item]]:
        """The source key, served name and item of each retired skill with this version."""
        query = "SELECT data FROM versions WHERE config = ? AND version = ?"
        rows = [self._ledger.decode(data) for (data,) in self._database.query(query, [self._config, version])]
        return [(key, name, Item(bare, path, version, 0)) for key, name, bare, path in rows]

    def served_before(self, name: str, current: Served, first_seen: Callable[[str], float]) -> Served | None:
        """What a rollback of a source returns to. Earlier rollbacks have taken their steps off the trail."""
        trail: list[Served] = []
        snapshots = self.snapshots()[::-1]
        shares = [kept.share(name) for kept in snapshots]
        for served in [*(share.served for share in shares if share and share.served.store == current.store), current]:
            # Under other settings, one revision has another digest.
            same = [
                at for at, one in enumerate(trail) if one.digest == served.digest or one.revision == served.revision
            ]
            if same and (served.pin or same[-1] == len(trail) - 1):
                trail[same[-1] :] = [served]
            elif trail and served.pin and first_seen(served.revision) < snapshots[0].published_at:
                trail = [served]  # A rollback to a snapshot that is no longer kept.
            else:
                trail.append(served)
        return trail[-2] if len(trail) > 1 else None

    def needed(self, store: str) -> tuple[list[Served], set[str]]:
        """The revisions and the single versions in a store that any configuration may still ask for."""
        versions = self._database.query("SELECT version FROM versions WHERE store = ?", [store])
        return [served for served in self._all_served() if served.store == store], {row[0] for row in versions}

    def stores(self) -> set[str]:
        return {served.store for served in self._all_served()}

    def _all_served(self) -> list[Served]:
        everyone = [self._kept(*row) for row in self._database.query("SELECT number, data FROM snapshots")]
        return [share.served for kept in everyone for share in kept.shares] + self._ledger.all_served()

    def _kept(self, number: int, data: object) -> Kept:
        id, published_at, shares, counts = self._ledger.decode(data)
        return Kept(
            id, published_at, [Share(name, key, Served(*served)) for name, key, served in shares], counts, number
        )

    def _keep_versions(self, connection: sqlite3.Connection, skills: Iterable[Held], last: int, until: float) -> None:
        def row(name: str, item: Item, part: Part) -> tuple[object, ...]:
            data = self._ledger.encode((part.key, name, item.name, item.path))
            return self._config, part.key, item.version, part.catalog.store.name, last, until, data

        rows = (row(held.name, held.item, held.part) for held in skills)
        update = "leased_until = excluded.leased_until" if until else "last_snapshot = excluded.last_snapshot"
        connection.executemany(
            f"INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {update}", rows
        )

    def _forget_since(self, connection: sqlite3.Connection, pinned: Share, latest: Kept) -> None:
        """What was served after the revision that a source is pinned back to is no longer readable."""
        earlier = (kept for kept in self.snapshots() if (share := kept.share(pinned.name)) and not share.served.pin)
        same = (kept.number for kept in earlier if pinned.served.digest in (one.served.digest for one in kept.shares))
        # By store, to reach the source under its earlier settings too. Other sources may share that store.
        others = [share.key for share in latest.shares if share.name != pinned.name]
        connection.execute(
            "DELETE FROM versions WHERE config = ? AND store = ? AND last_snapshot > ? "
            f"AND key NOT IN ({', '.join('?' * len(others))})",
            (self._config, pinned.served.store, next(same, -1), *others),
        )

    def _trim(self, connection: sqlite3.Connection, retention: Retention, now: float) -> None:
        values = {
            "config": self._config,
            "keep": retention.keep,
            "now": now,
            "old": now - retention.max_age,
            "unused": now - UNUSED_SECONDS,
        }
        for statement in (
            # A snapshot's age counts from when it was replaced, so the one before the latest push is always there.
            """DELETE FROM snapshots WHERE config = :config AND (
                number NOT IN (SELECT number FROM snapshots WHERE config = :config ORDER BY number DESC LIMIT :keep)
                OR number < (SELECT max(number) FROM snapshots WHERE config = :config AND published_at < :old))""",
            "DELETE FROM states WHERE checked_at < :unused AND NOT pinned",
            "DELETE FROM snapshots WHERE published_at < :unused AND config NOT IN (SELECT config FROM states)",
            "DELETE FROM openings WHERE config NOT IN (SELECT config FROM states)",
            "DELETE FROM versions WHERE leased_until < :now AND last_snapshot NOT IN (SELECT number FROM snapshots)",
        ):
            connection.execute(statement, values)
