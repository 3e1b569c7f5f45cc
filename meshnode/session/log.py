"""The checkpointed stream on disk, for whoever needs to catch up. It is gone when the process ends.

Segments lie in one file that is used as a ring, and SQLite keeps their index. As blobs they would be
copied several times more, which costs a flood a seventh of its speed.
"""

import os
import sqlite3
import sys
import weakref
from collections import deque
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from threading import Thread
from typing import IO

import msgspec

from meshnode.session.frames import Segment
from meshnode.trust.checkpoint import Checkpoint

MAX_LOG_BYTES = 1 << 30
MAX_ROSTER_CHANGES = 4096
CHUNK_BYTES = 1 << 18
IN_MEMORY_BYTES = 1 << 20
RELEASE_BYTES = 4 << 20

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1024;
CREATE TABLE segments (offset INTEGER PRIMARY KEY, size INTEGER, end INTEGER, closes INTEGER);
CREATE INDEX by_end ON segments (end);
CREATE INDEX by_closing ON segments (closes) WHERE closes IS NOT NULL;
"""

_encode_into = msgspec.msgpack.Encoder().encode_into


class StreamLog:
    """Past `max_bytes` the oldest records go, and on a full disk all of them. The roster's history stays."""

    def __init__(self, max_bytes: int = MAX_LOG_BYTES) -> None:
        self._trust: deque[Checkpoint] = deque(maxlen=MAX_ROSTER_CHANGES)
        self._buffer = bytearray()  # used again and again, so it stays in the processor's cache
        self._releaser: Thread | None = None
        self._open(max_bytes)

    def append(self, segment: Segment) -> None:
        statement = segment.checkpoint.statement if segment.checkpoint else None
        if segment.checkpoint and segment.checkpoint.statement.changes_trust:
            self._trust.append(segment.checkpoint)
        closes = statement.epoch if statement and statement.closing else None
        body, end = self._buffer, segment.first + len(segment.records)
        _encode_into(segment, body)
        offset, ring_bytes = self._offset, self._max_bytes
        try:
            self._db.execute("DELETE FROM segments WHERE offset < ?", (offset + len(body) - ring_bytes,))
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (offset, len(body), end, closes))
            self._file.seek(offset % ring_bytes)
            self._file.write(body)
            if (offset + len(body)) // RELEASE_BYTES > offset // RELEASE_BYTES:
                self._release_memory()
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

    def _release_memory(self) -> None:
        """The log is seldom read. In the system's cache it takes ever new pages, which slows a flood."""
        if self._releaser is None or not self._releaser.is_alive():
            self._releaser = Thread(target=_uncache, args=(self._file.fileno(),), daemon=True)
            self._releaser.start()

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


def _uncache(descriptor: int) -> None:
    """This waits for a slow disk. It is only advice, so no harm is done if the file has closed meanwhile."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _close(index: sqlite3.Connection, file: IO[bytes]) -> None:
    index.close()
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()
