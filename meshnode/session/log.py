"""The checkpointed stream on disk, for whoever needs to catch up. It is gone when the process ends."""

import sqlite3
import weakref
from collections import deque

import msgspec

from meshnode.session.frames import Segment
from meshnode.trust.checkpoint import Checkpoint

MAX_LOG_BYTES = 1 << 30
MAX_ROSTER_CHANGES = 4096
CHUNK_BYTES = 1 << 18

_SCHEMA = """
PRAGMA page_size = 65536;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1024;
CREATE TABLE segments (id INTEGER PRIMARY KEY, end INTEGER, closes INTEGER, body BLOB);
CREATE INDEX by_end ON segments (end);
CREATE INDEX by_closing ON segments (closes) WHERE closes IS NOT NULL;
"""


class StreamLog:
    """Past `max_bytes` the oldest records go, and on a full disk all of them. The roster's history stays."""

    def __init__(self, max_bytes: int = MAX_LOG_BYTES) -> None:
        self._trust: deque[Checkpoint] = deque(maxlen=MAX_ROSTER_CHANGES)
        self._next_id = 0
        self._open(max_bytes)

    def append(self, segment: Segment) -> None:
        statement = segment.checkpoint.statement if segment.checkpoint else None
        if segment.checkpoint and segment.checkpoint.statement.changes_trust:
            self._trust.append(segment.checkpoint)
        closes = statement.epoch if statement and statement.closing else None
        body, end = msgspec.msgpack.encode(segment), segment.first + len(segment.records)
        self._next_id += 1
        self._bytes += len(body)
        try:
            while self._bytes > self._max_bytes and (oldest := self._one("SELECT min(id) FROM segments")):
                self._bytes -= self._one("SELECT length(body) FROM segments WHERE id = ?", oldest) or 0
                self._db.execute("DELETE FROM segments WHERE id = ?", (oldest,))
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (self._next_id, end, closes, body))
        except sqlite3.DatabaseError:
            self._start_over()

    def read(self, position: int, epoch: int = 1 << 62, lineage: bytes = b"") -> list[Segment]:
        """About CHUNK_BYTES of what a reader lacks that is at `position`, in `epoch` of `lineage`."""
        # A reader that a handover left out may be past it. That handover is all that it needs.
        for checkpoint in self._trust:
            statement = checkpoint.statement
            is_past = statement.epoch < epoch or statement.position < position
            if statement.lineage == lineage and statement.is_handover and is_past:
                return [Segment(statement.position, [], checkpoint)]
        try:
            return self._segments(position, epoch)
        except sqlite3.DatabaseError:  # a read can push earlier writes out of the cache
            self._start_over()
            return []

    def trust_before(self, epoch: int) -> list[Checkpoint] | None:
        """The closings that lead from the genesis to the roster of `epoch`. None if there are too many."""
        if len(self._trust) == self._trust.maxlen:
            return None
        return [each for each in self._trust if each.statement.epoch < epoch]

    def _open(self, max_bytes: int) -> None:
        # An empty name is SQLite's private temporary file.
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self.close = weakref.finalize(self, self._db.close)  # a node that a test kills is never closed
        self._db.executescript(_SCHEMA)
        self._bytes, self._max_bytes = 0, max_bytes

    def _start_over(self) -> None:
        """With no journal, a failed write leaves the file corrupt. The match matters more than this log."""
        self.close()
        self._open(self._bytes // 2)

    def _segments(self, position: int, epoch: int) -> list[Segment]:
        starts = [
            self._one("SELECT id FROM segments WHERE end > ? ORDER BY end, id LIMIT 1", position),
            self._one("SELECT id FROM segments WHERE closes >= ? ORDER BY closes, id LIMIT 1", epoch),
        ]
        first = min(filter(None, starts), default=self._next_id + 1)
        segments, size = [], 0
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

    def _one(self, query: str, *values: int) -> int | None:
        row = self._db.execute(query, values).fetchone()
        return None if row is None else row[0]
