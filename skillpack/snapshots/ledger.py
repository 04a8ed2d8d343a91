"""What belongs to one configuration: its sources' states and its stored opening replies.

All configurations share the file, so that clean-up can see what any of them still needs.
"""

import json
import os
import time
from collections.abc import Mapping
from typing import Any

from skillpack.errors import DamagedError
from skillpack.settings.model import Source
from skillpack.snapshots import cache, database
from skillpack.snapshots.states import Served, State

_HOLD_SECONDS = 86400
_MOST_OPENINGS = 64
_SCHEMA = """
CREATE TABLE IF NOT EXISTS states (
    config TEXT, key TEXT, origin TEXT, pinned INTEGER, checked_at REAL, data BLOB, PRIMARY KEY (config, key));
CREATE TABLE IF NOT EXISTS snapshots (
    number INTEGER PRIMARY KEY AUTOINCREMENT, config TEXT, published_at REAL, data BLOB);
CREATE TABLE IF NOT EXISTS versions (
    config TEXT, key TEXT, version TEXT, store TEXT, last_snapshot INTEGER, leased_until REAL, data BLOB,
    PRIMARY KEY (config, version, key));
CREATE TABLE IF NOT EXISTS holds (owner TEXT PRIMARY KEY, expires_at REAL, data BLOB);
CREATE TABLE IF NOT EXISTS openings (config TEXT, request TEXT, data BLOB, PRIMARY KEY (config, request))
"""


class Ledger:
    def __init__(self, cache_dir: str, config: str) -> None:
        self.root = cache.root(cache_dir)
        self.config = config
        self.database = database.Database(self.path(self.root), _SCHEMA)

    @staticmethod
    def path(cache_root: str) -> str:
        return os.path.join(cache_root, "state.db")

    def close(self) -> None:
        self.database.close()

    def encode(self, value: object) -> bytes:
        return cache.seal(json.dumps(value).encode())

    def decode(self, data: object) -> Any:
        return json.loads(cache.unseal(data, self.database.path))

    def changes(self) -> int:
        """Moves on whenever another process writes."""
        return int(self.database.query("PRAGMA data_version")[0][0])

    def states(self) -> dict[str, State]:
        """By source key. A state whose store is gone serves nothing."""
        states = {}
        for (data,) in self.database.query("SELECT data FROM states WHERE config = ?", [self.config]):
            key, state = self._state(data)
            gone = state.served and not os.path.exists(cache.store_file(self.root, state.served.store))
            states[key] = state._replace(served=None) if gone else state
        return states

    def earlier(self, source: Source) -> State | None:
        """What the source last served under other settings."""
        query = "SELECT data FROM states WHERE config = ? AND origin = ?"
        states = [self._state(data)[1] for (data,) in self.database.query(query, [self.config, source.origin])]
        return max((state for state in states if state.served), key=lambda state: state.synced_at, default=None)

    def record(self, source: Source, state: State) -> None:
        row = self.config, source.key, source.origin, bool(source.pin), state.checked_at
        with self.database.transaction() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO states VALUES (?, ?, ?, ?, ?, ?)", (*row, self.encode([source.key, state]))
            )

    def all_served(self) -> list[Served]:
        """What any configuration would start with, and what any live process holds."""
        states = [self._state(data)[1] for (data,) in self.database.query("SELECT data FROM states")]
        holds = self.database.query("SELECT data FROM holds WHERE expires_at > ?", [time.time()])
        held = [Served(*served) for (data,) in holds for served in self.decode(data)]
        return [state.served for state in states if state.served] + held

    def hold(self, owner: str, served: Mapping[str, Served], wait: float = database.WAIT) -> None:
        """Keep clean-up away from what a process serves, by source key. The hold of a killed process lapses."""
        held = list(served.values())
        with self.database.transaction(wait=wait) as connection:
            connection.execute("DELETE FROM holds WHERE owner = ? OR expires_at < ?", (owner, time.time()))
            if held:
                row = owner, time.time() + _HOLD_SECONDS, self.encode(held)
                connection.execute("INSERT INTO holds VALUES (?, ?, ?)", row)
            # A source that is never polled, as one at a fixed commit, is still in use.
            used = [(time.time(), self.config, key) for key in served]
            connection.executemany("UPDATE states SET checked_at = ? WHERE config = ? AND key = ?", used)

    def opening(self, request: str) -> bytes | None:
        rows = self.database.query("SELECT data FROM openings WHERE config = ? AND request = ?", [self.config, request])
        if not rows:
            return None
        stored_for, _, reply = cache.unseal(rows[0][0], self.database.path).partition(b" ")
        return reply if stored_for == request.encode() else None

    def keep_opening(self, request: str, reply: bytes) -> None:
        with self.database.transaction(wait=database.BRIEF_WAIT) as connection:
            row = self.config, request, cache.seal(b"%b %b" % (request.encode(), reply))
            connection.execute("INSERT OR REPLACE INTO openings VALUES (?, ?, ?)", row)
            connection.execute(
                "DELETE FROM openings WHERE rowid IN "
                "(SELECT rowid FROM openings WHERE config = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (self.config, _MOST_OPENINGS),
            )

    def _state(self, data: object) -> tuple[str, State]:
        key, (served, *rest) = self.decode(data)
        return key, State(Served(*served) if served else None, *rest)


def open_ledger(cache_dir: str, config: str, *, discard: bool = False) -> Ledger:
    """A damaged ledger is replaced by an empty one: that costs the history and a sync."""
    if not discard:
        try:
            ledger = Ledger(cache_dir, config)
            ledger.states()
            return ledger
        except DamagedError:
            pass
    database.delete(Ledger.path(cache.root(cache_dir)))
    return Ledger(cache_dir, config)
