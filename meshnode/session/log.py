"""The checkpointed stream on disk, for whoever needs to catch up. It is gone when the process ends.

Segments lie in one file that is used as a ring, and SQLite keeps their index. As blobs they would be
copied several times more, which costs a flood a seventh of its speed.
"""

import sqlite3
import weakref
from collections import deque
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from meshnode.session.frames import Segment
from meshnode.trust.checkpoint import Checkpoint

MAX_LOG_BYTES = 1 << 30
MAX_ROSTER_CHANGES = 4096
CHUNK_BYTES = 1 << 18
IN_MEMORY_BYTES = 1 << 20

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1024;
CREATE TABLE segments (offset INTEGER PRIMARY KEY, size INTEGER, end INTEGER, closes INTEGER);
CREATE INDEX by_end ON segments (end);
CREATE INDEX by_closing ON segments (closes) WHERE closes IS NOT NULL;
"""


class StreamLog:
    """Past `max_bytes` the oldest records go, and on a full disk all of them. The roster's history stays."""

    def __init__(self, max_bytes: int = MAX_LOG_BYTES) -> None:
        self._trust: deque[Checkpoint] = deque(maxlen=MAX_ROSTER_CHANGES)
        self._open(max_bytes)

    def append(self, segment: Segment) -> None:
        statement = segment.checkpoint.statement if segment.checkpoint else None
        if segment.checkpoint and segment.checkpoint.statement.changes_trust:
            self._trust.append(segment.checkpoint)
        closes = statement.epoch if statement and statement.closing else None
        body, end = msgspec.msgpack.encode(segment), segment.first + len(segment.records)
        offset, ring_bytes = self._offset, self._max_bytes
        try:
            self._db.execute("DELETE FROM segments WHERE offset < ?", (offset + len(body) - ring_bytes,))
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (offset, len(body), end, closes))
            self._file.seek(offset % ring_bytes)
            self._file.write(body)
        except (OSError, sqlite3.DatabaseError):
            self._start_over()
        else:  # the last segment of a lap may stick out past the ring's end
            self._offset += min(len(body), ring_bytes - offset % ring_bytes)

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
        except (OSError, sqlite3.DatabaseError):  # a read can push earlier writes out of the cache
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
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        # A finalizer, since a node that a test kills is never closed.
        self.close = weakref.finalize(self, _close, self._db, self._file)
        self._db.executescript(_SCHEMA)
        self._offset = 0  # it only grows, and counts whole laps
        self._max_bytes = max_bytes

    def _start_over(self) -> None:
        """A failed write leaves the files corrupt. The match matters more than this log."""
        self.close()
        self._open(min(self._offset, self._max_bytes) // 2 + 1)

    def _segments(self, position: int, epoch: int) -> list[Segment]:
        starts = [
            *self._db.execute(
                "SELECT offset FROM segments WHERE end > ? ORDER BY end, offset LIMIT 1", (position,)
            ),
            *self._db.execute(
                "SELECT offset FROM segments WHERE closes >= ? ORDER BY closes, offset LIMIT 1", (epoch,)
            ),
        ]
        segments, total = [], 0
        rows = self._db.execute(
            "SELECT * FROM segments WHERE offset >= ?", min(starts, default=(self._offset,))
        )
        for offset, size, end, closes in rows:
            if total >= CHUNK_BYTES:
                break
            self._file.seek(offset % self._max_bytes)
            segment = msgspec.msgpack.decode(self._file.read(size), type=Segment)
            if end <= position:
                if closes is None:
                    continue
                segment = Segment(end, [], segment.checkpoint)
            segments.append(segment)
            total += size
        return segments


def _close(index: sqlite3.Connection, file: IO[bytes]) -> None:
    index.close()
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()
