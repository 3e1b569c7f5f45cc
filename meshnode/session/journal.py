"""The one gate to the game: every final record and verified checkpoint passes here, once and in order."""

import errno
from collections import deque
from collections.abc import Iterable
from copy import copy
from hashlib import sha256

import msgspec
from msgspec import Struct

from meshnode.session.frames import Segment, Shortcut
from meshnode.session.log import CHUNK_BYTES, StreamLog
from meshnode.ticks.notices import (
    MAX_SNAPSHOT_BYTES,
    Checkpointed,
    GameEvent,
    Snapshot,
    first_seeds,
    seed_ahead,
)
from meshnode.ticks.records import Record, decode_record, encode_record
from meshnode.ticks.stream import Point, Stream, Tick
from meshnode.trust.checkpoint import Checkpoint, RosterHistory
from meshnode.trust.terms import Genesis

SNAPSHOT_WINDOW_SECONDS = 10
SNAPSHOTS_KEPT = 4


class Claim(Struct, array_like=True):
    """The game's state at `point` has this hash."""

    point: Point
    data_hash: bytes


class Journal:
    def __init__(self, genesis: Genesis, log: StreamLog, events: list[GameEvent]) -> None:
        self.stream = Stream.start(genesis)
        self.history = RosterHistory(genesis)
        self.history_before: RosterHistory | None = None  # a handover may yet overrule an ordinary end
        self.seated: dict[int, bytes] = {}  # every key that a closing has named
        self.log = log
        self.events = events
        self.latest: Checkpoint | None = None
        self.opening: Checkpoint | None = None  # the closing that began the current epoch
        self.opening_state = b""  # what it carried over, if this node knows
        self.unlogged: deque[bytes] = deque()  # records that no checkpoint covers yet
        self._points: deque[Point] = deque(maxlen=SNAPSHOT_WINDOW_SECONDS * self.stream.tick_rate)
        self._snapshots: dict[bytes, bytes] = {}  # claim -> data
        self._offer: tuple[Checkpoint, bytes] | None = None
        events += first_seeds(self.stream)

    @property
    def position(self) -> int:
        return self.stream.point.position

    def deliver(self, record: Record, encoded: bytes | None = None) -> Tick | None:
        encoded = encoded or encode_record(record)
        event = self.stream.append(record, encoded)
        self.unlogged.append(encoded)
        self.events.append(event)
        if type(event) is not Tick:
            return None
        self.events.append(seed_ahead(self.stream))
        self._points.append(msgspec.structs.replace(self.stream.point))
        return event

    def point_after(self, records: Iterable[Record]) -> Point:
        """Where the stream would be after these records."""
        trial = Stream(self.stream.tick_rate, self.stream.point)
        for record in records:
            trial.append(record)
        return trial.point

    def hash_after(self, encoded: Iterable[bytes]) -> bytes:
        """The same for a stranger's records, which are not parsed before a checkpoint vouches for them."""
        hash = self.stream.point.hash
        for each in encoded:
            hash = sha256(hash + each).digest()
        return hash

    def record_checkpoint(self, checkpoint: Checkpoint, state: bytes = b"") -> None:
        """Log a verified checkpoint of delivered records, and follow it if it closes an epoch."""
        statement = checkpoint.statement
        first = self.position - len(self.unlogged)
        if statement.position < first or (statement.position == first and statement.closing is None):
            return
        piece, size = Segment(first, [], None), 0
        for position in range(first, statement.position):
            if size >= CHUNK_BYTES:
                self.log.append(piece)
                piece, size = Segment(position, [], None), 0
            piece.records.append(self.unlogged.popleft())
            size += len(piece.records[-1])
        piece.checkpoint = self.latest = checkpoint
        self.log.append(piece)
        if statement.closing is not None:
            self.history_before = copy(self.history)
            self._note_seats(checkpoint)
        self.history.follow(statement)
        self.events.append(Checkpointed(checkpoint))
        if statement.closing is not None:
            self.opening, self.opening_state = checkpoint, state
        elif statement.snapshot in self._snapshots:
            self._offer = (checkpoint, self._snapshots[statement.snapshot])

    def keep_snapshot(self, tick: int, data: bytes) -> bytes | None:
        """Hold the game's state after `tick`, and return the claim to it. None if the tick is too old."""
        if len(data) > MAX_SNAPSHOT_BYTES:
            raise ValueError(f"a snapshot of {len(data)} bytes is over the limit of 4 MiB")
        age = self.stream.point.ticks - tick
        if tick < 0 or age < 1:
            raise ValueError(f"a snapshot must be of a final tick, and tick {tick} is not")
        if age > len(self._points):
            return None
        claim = msgspec.msgpack.encode(Claim(self._points[-age], sha256(data).digest()))
        self._snapshots[claim] = data
        if len(self._snapshots) > SNAPSHOTS_KEPT:
            del self._snapshots[next(iter(self._snapshots))]
        return claim

    def shortcut(self) -> Shortcut | None:
        if self._offer is None:
            return None
        checkpoint, data = self._offer
        trust = self.log.trust_before(checkpoint.statement.epoch)
        return None if trust is None else Shortcut([*trust, checkpoint], data)

    def take_shortcut(self, genesis: Genesis, shortcut: Shortcut) -> None:
        """Start from a peer's snapshot. Raises ValueError, and changes nothing, unless it checks out."""
        history = RosterHistory(genesis)
        for checkpoint in shortcut.checkpoints:
            history.verify(checkpoint)
            history.follow(checkpoint.statement)
        *trust, last = shortcut.checkpoints
        claim = msgspec.msgpack.decode(last.statement.snapshot, type=Claim)
        if claim.data_hash != sha256(shortcut.data).digest() or last.statement.closing is not None:
            raise ValueError("the snapshot is not the one that the members agreed on")
        self.stream, self.history = Stream(self.stream.tick_rate, claim.point), history
        self._snapshots[last.statement.snapshot], self._offer = shortcut.data, (last, shortcut.data)
        for checkpoint in trust:
            self._note_seats(checkpoint)
            self.log.append(Segment(checkpoint.statement.position, [], checkpoint))
        self.events.append(Snapshot(claim.point.ticks - 1, shortcut.data, claim.point.players))
        self.events += first_seeds(self.stream)

    def _note_seats(self, checkpoint: Checkpoint) -> None:
        if closing := checkpoint.statement.closing:
            self.seated.update((member.seat, member.identity) for member in closing.roster)


class Backlog:
    """Tells a game the stream again from the log, for a joiner who had to catch up to learn its seat."""

    def __init__(self, journal: Journal, events: list[GameEvent]) -> None:
        """From now on, the journal's events go nowhere until `retell` has caught up."""
        self._journal = journal
        self._events = events
        self._stream = Stream(journal.stream.tick_rate, journal.stream.point)
        self._epoch = 0
        self._first, journal.events = journal.events, []

    def restart(self) -> None:
        """The journal has jumped to a snapshot."""
        self._stream = Stream(self._stream.tick_rate, self._journal.stream.point)
        self._epoch = self._journal.history.epoch
        self._first, self._journal.events = self._journal.events, []

    def discard(self) -> None:
        self._journal.events.clear()

    def retell(self) -> bool:
        """Tell a little more. True when done: the journal then speaks to the game directly."""
        journal, stream, events = self._journal, self._stream, self._events
        events += self._first
        self._first = []
        segments = journal.log.read(stream.point.position, self._epoch)
        logged = segments[0].first if segments else journal.position - len(journal.unlogged)
        if logged > stream.point.position:
            raise OSError(errno.ENOSPC, "the match so far does not fit in the temporary folder, or in 1 GiB")
        for segment in segments:
            self._tell(segment.records[stream.point.position - segment.first :])
            if segment.checkpoint:
                events.append(Checkpointed(segment.checkpoint))
                statement = segment.checkpoint.statement
                self._epoch = max(self._epoch, statement.epoch + (statement.closing is not None))
        if not segments:
            self._tell(journal.unlogged)
            journal.events = events
        return not segments

    def _tell(self, records: Iterable[bytes]) -> None:
        for encoded in records:
            event = self._stream.append(decode_record(encoded), encoded)
            self._events += [event, seed_ahead(self._stream)] if isinstance(event, Tick) else [event]
