"""What a relay keeps beside its chains: rooms, countersigned handovers, and when each log may go."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from meshnode.relayfallback.chain.store import ChainStore
from meshnode.relayfallback.database import opening
from meshnode.relayfallback.room import Room

FORMAT_VERSION = 1
MAX_RULINGS_BYTES = 16 << 20  # stored at the asking of one address
ROW_BYTES = 4096  # charged on top for each session, which bounds their number too

_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS rooms (id TEXT PRIMARY KEY, room BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS rulings (
    code TEXT NOT NULL, session BLOB NOT NULL, origin TEXT NOT NULL, at REAL NOT NULL, stored BLOB NOT NULL,
    PRIMARY KEY (code, session)
);
CREATE INDEX IF NOT EXISTS rulings_by_origin ON rulings (origin);
CREATE INDEX IF NOT EXISTS rulings_by_age ON rulings (at);
CREATE TABLE IF NOT EXISTS logs (
    id TEXT PRIMARY KEY, origin TEXT NOT NULL, bytes INTEGER NOT NULL, at REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS logs_by_origin ON logs (origin);
CREATE INDEX IF NOT EXISTS logs_by_age ON logs (at);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Archive:
    """Each change is on the disk when its method returns. Methods raise sqlite3.Error."""

    def __init__(self, folder: Path | None, clock: Callable[[], float] = time.time) -> None:
        """With no folder, all is in memory. Raises ValueError."""
        self._clock = clock
        with opening(folder / "relay.sqlite3" if folder else ":memory:", FORMAT_VERSION) as self._database:
            # Two relays on one folder would sign two versions of a tick, so the first keeps the lock.
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.executescript(_SCHEMA)
            self.chains = ChainStore(folder / "chain.sqlite3" if folder else ":memory:")

    def rooms(self) -> list[Room]:
        rows = self._database.execute("SELECT room FROM rooms ORDER BY rowid")
        return [msgspec.msgpack.decode(room, type=Room) for (room,) in rows]

    def save(self, room: Room) -> None:
        with self._database as database:
            database.execute("REPLACE INTO rooms VALUES (?, ?)", (room.id, msgspec.msgpack.encode(room)))

    def retire(self, room: Room, log_bytes: int) -> None:
        with self._database as database:
            database.execute("DELETE FROM rooms WHERE id = ?", (room.id,))
            if room.runs_on == "relay":
                row = (room.id, room.origin, log_bytes, self._clock())
                database.execute("REPLACE INTO logs VALUES (?, ?, ?, ?)", row)

    def rulings(self, code: str, session: bytes) -> bytes:
        query = "SELECT stored FROM rulings WHERE code = ? AND session = ?"
        row = self._database.execute(query, (code, session)).fetchone()
        return row[0] if row else b""

    def save_rulings(self, code: str, session: bytes, stored: bytes, origin: str) -> bool:
        """False if the address that asks has stored its share."""
        with self._database as database:
            query = f"SELECT total(length(stored) + {ROW_BYTES}) FROM rulings WHERE origin = ?"
            if database.execute(query, (origin,)).fetchone()[0] >= MAX_RULINGS_BYTES:
                return False
            row = code, session, origin, self._clock(), stored
            database.execute("REPLACE INTO rulings VALUES (?, ?, ?, ?, ?)", row)
        return True

    def log_bytes(self, origin: str | None = None) -> int:
        """Of finished matches."""
        query = "SELECT total(bytes) FROM logs" + ("" if origin is None else " WHERE origin = ?")
        return int(self._database.execute(query, () if origin is None else (origin,)).fetchone()[0])

    def expire(self, retention_s: float, max_bytes: int, open_codes: set[str]) -> bool:
        """Delete a piece of the oldest log if it is too old, or all are too large. True if it did."""
        now = self._clock()
        with self._database as database:
            old = database.execute("SELECT code FROM rulings WHERE at < ?", (now - max(retention_s, 86_400),))
            database.executemany(
                "DELETE FROM rulings WHERE code = ?", {row for row in old if row[0] not in open_codes}
            )
            oldest = database.execute("SELECT id, at FROM logs ORDER BY at LIMIT 1").fetchone()
            if oldest is None or (oldest[1] + retention_s > now and self.log_bytes() <= max_bytes):
                return False
            if self.chains.delete(oldest[0]):
                database.execute("DELETE FROM logs WHERE id = ?", oldest[:1])
        return True

    def close(self) -> None:
        self.chains.close()
        self._database.close()
