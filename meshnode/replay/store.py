"""The score service's database: verified recordings, each with its verdict."""

import sqlite3
import time
from hashlib import sha256
from os import PathLike
from threading import Lock
from typing import Any

import msgspec

from meshnode.replay import ReplayError
from meshnode.replay.verdict import Verdict

VERSION = 1
MAX_DATABASE_BYTES = 4 << 30
LISTED_SCORES = 100
_APPLICATION_ID = int.from_bytes(b"MESH")
_ID_CHARS = 20

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE game (name TEXT NOT NULL);
CREATE TABLE replays (id TEXT PRIMARY KEY, verdict BLOB NOT NULL, recording BLOB NOT NULL);
-- One row per match.
CREATE TABLE scores (
    session TEXT PRIMARY KEY, id TEXT NOT NULL, ticks INTEGER NOT NULL, points REAL, added REAL NOT NULL
);
CREATE INDEX ranking ON scores (points DESC, added DESC);
COMMIT;
"""
# The longest recording of a match is the one listed, so nobody gains by stopping theirs at a good moment.
_LIST = """
INSERT INTO scores VALUES (?, ?, ?, ?, ?) ON CONFLICT (session) DO UPDATE
SET id = excluded.id, ticks = excluded.ticks, points = excluded.points WHERE excluded.ticks > ticks
"""


def _points(score: Any) -> float | None:
    """What a score is ranked by: itself if it is a number, or the best of a list of numbers."""
    numbers = score if isinstance(score, list) else [score]
    if numbers and all(isinstance(each, int | float) and abs(each) < 1e308 for each in numbers):
        return float(max(numbers))
    return None


class Store:
    """Its methods wait for the disk, and may be called from any thread."""

    def __init__(self, path: str | PathLike[str], game_name: str) -> None:
        self._lock = Lock()
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)
            try:
                self._prepare(game_name)
            except BaseException:
                self._db.close()
                raise
        except (sqlite3.Error, ReplayError) as error:
            raise ReplayError(f"{path}: {error}") from None

    def _prepare(self, game_name: str) -> None:
        if not self._one("SELECT count(*) FROM sqlite_master"):
            self._db.executescript(_SCHEMA)
        if self._one("PRAGMA application_id") != _APPLICATION_ID:
            raise ReplayError("this database is another program's")
        if (version := self._one("PRAGMA user_version")) != VERSION:
            raise ReplayError(f"it has format version {version}, and this release reads version {VERSION}")
        with self._db:
            self._db.execute("INSERT INTO game SELECT ? WHERE NOT EXISTS (SELECT * FROM game)", [game_name])
        if (name := self._one("SELECT name FROM game")) != game_name:
            raise ReplayError(f"it holds the scores of {name}, not of {game_name}; name another database")
        self._one(f"PRAGMA max_page_count = {MAX_DATABASE_BYTES // self._one('PRAGMA page_size')}")

    def _one(self, query: str, *values: object) -> Any:
        with self._lock:
            rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def add(self, recording: bytes, verdict: Verdict) -> str:
        """Returns the id, which is the same for the same file and claim. Raises sqlite3.Error when full."""
        encoded = msgspec.json.encode(verdict)
        id = sha256(sha256(recording).digest() + encoded).hexdigest()[:_ID_CHARS]
        with self._lock, self._db:
            self._db.execute("INSERT OR IGNORE INTO replays VALUES (?, ?, ?)", [id, encoded, recording])
            if verdict.valid and verdict.ticks and verdict.recorded_by is not None:
                self._db.execute(
                    _LIST, [verdict.session, id, verdict.ticks, _points(verdict.score), time.time()]
                )
        return id

    def verdict(self, id: str) -> dict[str, Any] | None:
        encoded = self._one("SELECT verdict FROM replays WHERE id = ?", id)
        return msgspec.json.decode(encoded, type=dict[str, Any]) if encoded else None

    def recording(self, id: str) -> bytes | None:
        recording: bytes | None = self._one("SELECT recording FROM replays WHERE id = ?", id)
        return recording

    def scores(self) -> list[dict[str, Any]]:
        """Highest first, and newest first among scores that cannot be ranked."""
        query = (
            "SELECT id, verdict FROM scores JOIN replays USING (id) ORDER BY points DESC, added DESC LIMIT ?"
        )
        with self._lock:
            rows = self._db.execute(query, [LISTED_SCORES]).fetchall()
        return [{"id": id, **msgspec.json.decode(verdict)} for id, verdict in rows]

    def close(self) -> None:
        with self._lock:
            self._db.close()
