"""The checkpointed stream on disk, for whoever needs to catch up. It is gone when the process ends."""

import sqlite3
import weakref

import msgspec

from meshnode.session.frames import Segment
from meshnode.trust.checkpoint import Checkpoint

MAX_LOG_BYTES = 1 << 30
CHUNK_BYTES = 1 << 18

_SCHEMA = """
PRAGMA page_size = 65536;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1024;
CREATE TABLE segments (id INTEGER PRIMARY KEY, end INTEGER, closes INTEGER, body BLOB);
CREATE INDEX by_end ON segments (end);
CREATE INDEX by_closing ON segments (closes) WHERE closes IS NOT NULL;
CREATE TABLE trust (id INTEGER PRIMARY KEY, ended_lineage BLOB, checkpoint BLOB);
"""


class StreamLog:
    """Past `max_bytes`, or on a full disk, the oldest records go. The roster's history stays."""

    def __init__(self, max_bytes: int = MAX_LOG_BYTES) -> None:
        # An empty name is SQLite's private temporary file.
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)  # a node that a test kills is never closed
        self._db.executescript(_SCHEMA)
        self._room = max_bytes
        self._next_id = 0

    def close(self) -> None:
        self._db.close()

    def append(self, segment: Segment) -> None:
        statement = segment.checkpoint.statement if segment.checkpoint else None
        closes = statement.epoch if statement and statement.closing else None
        body = msgspec.msgpack.encode(segment)
        self._next_id += 1
        try:
            if statement and statement.changes_trust:
                lineage = statement.lineage if statement.is_handover else None
                row = (self._next_id, lineage, msgspec.msgpack.encode(segment.checkpoint))
                self._db.execute("INSERT INTO trust VALUES (?, ?, ?)", row)
            self._room -= len(body)
            while self._room < 0 and (oldest := self._one("SELECT min(id) FROM segments")):
                self._room += self._one("SELECT length(body) FROM segments WHERE id = ?", oldest) or 0
                self._db.execute("DELETE FROM segments WHERE id = ?", (oldest,))
            end = segment.first + len(segment.records)
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (self._next_id, end, closes, body))
        except sqlite3.OperationalError:
            self._room = 0  # the disk is full; the match matters more than this node's service to joiners

    def read(self, position: int, epoch: int = 1 << 62, lineage: bytes = b"") -> list[Segment]:
        """About CHUNK_BYTES of what a reader lacks that is at `position`, in `epoch` of `lineage`."""
        starts = [
            self._one("SELECT id FROM segments WHERE end > ? ORDER BY end, id LIMIT 1", position),
            self._one("SELECT id FROM segments WHERE closes >= ? ORDER BY closes, id LIMIT 1", epoch),
        ]
        first = min(filter(None, starts), default=self._next_id + 1)
        segments, size = [], 0
        # A reader that a handover left out may be past it. That handover is all that it needs.
        for (body,) in self._db.execute("SELECT checkpoint FROM trust WHERE ended_lineage = ?", (lineage,)):
            handover = msgspec.msgpack.decode(body, type=Checkpoint)
            if handover.statement.epoch < epoch or handover.statement.position < position:
                return [Segment(handover.statement.position, [], handover)]
        for end, closes, body in self._db.execute(
            "SELECT end, closes, body FROM segments WHERE id >= ?", (first,)
        ):
            if size >= CHUNK_BYTES:
                break
            segment = msgspec.msgpack.decode(body, type=Segment)
            if end <= position:
                if closes is None:
                    continue
                segment = Segment(end, [], segment.checkpoint)
            segments.append(segment)
            size += len(body)
        return segments

    def trust_before(self, epoch: int) -> list[Checkpoint]:
        """The closings that lead from the genesis to the roster of `epoch`."""
        rows = self._db.execute("SELECT checkpoint FROM trust ORDER BY id")
        checkpoints = [msgspec.msgpack.decode(body, type=Checkpoint) for (body,) in rows]
        return [each for each in checkpoints if each.statement.epoch < epoch]

    def _one(self, query: str, *values: int) -> int | None:
        row = self._db.execute(query, values).fetchone()
        return None if row is None else row[0]
