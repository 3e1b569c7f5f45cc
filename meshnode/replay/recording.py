"""Reading a recording. Nothing comes out of it but by a walk that checks every signature on the way.

The walk has two places in the file. One goes from checkpoint to checkpoint; the other follows with
just the records that the checkpoint covers. So memory holds one block, and records past the last
checkpoint, for which nobody vouches, are never given out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain, islice
from os import SEEK_END
from typing import BinaryIO, TypeVar

import msgspec

from meshnode.replay import ReplayError
from meshnode.replay.blocks import unpack_block, unpack_rows
from meshnode.replay.container import (
    MAX_FRAME_BYTES,
    End,
    Frame,
    Header,
    Kind,
    end_digest,
    read_frames,
)
from meshnode.replay.scores import Claim, decode_claim
from meshnode.replay.sections import DAMAGE, Expander
from meshnode.ticks.records import STATUS_NAMES, MessagesRecord, Record, TickRecord, is_packed
from meshnode.ticks.stream import Final, Stream, Tick
from meshnode.trust.checkpoint import Checkpoint, RosterHistory, TrustError
from meshnode.trust.identity import recover
from meshnode.trust.terms import Member, Roster

MAX_SIGNED_PART_BYTES = 1 << 20  # of the header, a checkpoint or the end, unpacked

_STATUSES = bytes(range(len(STATUS_NAMES)))
_UNPACKERS = {Kind.BLOCK.value: unpack_block, Kind.ROWS.value: unpack_rows}
_MAY_FOLLOW: dict[int, tuple[Kind, ...]] = {Kind.END: (Kind.SIGNATURE,), Kind.SIGNATURE: ()}

T = TypeVar("T")


@contextmanager
def _reading(frame: Frame) -> Iterator[None]:
    try:
        yield
    except ReplayError:
        raise
    except DAMAGE as error:
        raise ReplayError(f"the frame at byte {frame.start:,} cannot be read: {error}") from None


def _decode(frame: Frame, type: type[T], known: bytes = b"") -> T:
    with _reading(frame):
        return msgspec.msgpack.decode(Expander(MAX_SIGNED_PART_BYTES).expand(frame.body, known), type=type)


def _check_shape(tick: Tick) -> None:
    """One who plays alone can sign anything, so a signature does not make a tick well formed."""
    record = tick.record
    statuses = record.statuses
    is_aligned = len(statuses) == len(record.payloads) == len(tick.players)
    if not is_aligned or tuple(sorted(record.order)) != tick.players or statuses.strip(_STATUSES):
        raise ReplayError(f"tick {tick.number} does not have one input for each player")


class Recording:
    """Opening checks the file's frames, the founders' signatures and the end. `walk` checks the rest.

    Both raise ReplayError. `max_unpacked_bytes` is for one walk; a block has a limit of its own anyway.
    """

    def __init__(self, file: BinaryIO, max_unpacked_bytes: int | None = None) -> None:
        self._file = file
        self._max_unpacked_bytes = max_unpacked_bytes
        first = next(read_frames(file), None)
        if first is None or first.kind != Kind.HEADER:
            raise ReplayError("it stops before the start of the match")
        self.header = _decode(first, Header)
        self.genesis = self.header.charter.genesis
        self.settings = self.genesis.terms.settings
        try:
            self.header.charter.verify()
        except TrustError as error:
            raise ReplayError(str(error)) from None
        self.end = end = self._read_end(first)
        self.claim = Claim(decode_claim(end.claim), end.claim_tick) if end and end.claim else None
        self._rewind()

    @property
    def size_bytes(self) -> int:
        return self._file.seek(0, SEEK_END)

    def _rewind(self) -> None:
        """Forget what a walk has found. It is to be believed only once the walk has ended."""
        self.stream = Stream.start(self.genesis)
        self.last_tick: Tick | None = None
        self.last_checkpoint: Checkpoint | None = None
        self.vouchers: Roster = ()  # who signed the last checkpoint
        self.signed_ticks: dict[bytes, int] = {}  # by identity key: how far its newest signature goes
        self.players: dict[int, Member] = {member.seat: member for member in self.genesis.roster}

    def _read_end(self, last: Frame) -> End | None:
        before_last, hashed = last, sha256()
        for frame in islice(read_frames(self._file), 1, None):
            if frame.kind not in _MAY_FOLLOW.get(last.kind, (*_UNPACKERS, Kind.CHECKPOINT, Kind.END)):
                raise ReplayError(f"the frame at byte {frame.start:,} is out of place")
            before_last, last = last, frame
        if last.kind != Kind.SIGNATURE:
            if self.header.packed:
                raise ReplayError("it was a finished recording, and its end has been cut off")
            return None
        if last.stop != self.size_bytes:
            raise ReplayError("something has been added after its signed end")
        self._file.seek(0)
        for start in range(0, last.start, 1 << 20):
            hashed.update(self._file.read(min(1 << 20, last.start - start)))
        end = _decode(before_last, End, self.header.quotable)
        if recover(end_digest(hashed.digest()), last.body) != end.recorder:
            raise ReplayError("it has been changed since its recorder signed it")
        return end

    def walk(self) -> Iterator[Final | Checkpoint]:
        """The events, with each checkpoint after those that it covers."""
        self._rewind()
        history, stream, records = RosterHistory(self.genesis), self.stream, self._records()
        point = stream.point
        for checkpoint in self._checkpoints():
            statement = checkpoint.statement
            try:
                signers = history.verify(checkpoint)
            except TrustError as error:
                raise ReplayError(str(error)) from None
            if statement.position < point.position:
                raise ReplayError("its checkpoints are out of order")
            for record in islice(records, statement.position - point.position):
                if isinstance(record, TickRecord) and not stream.tick_rate:
                    raise ReplayError("it has a tick, and the match had none")
                final = stream.append(record)
                if isinstance(final, Tick):
                    _check_shape(final)
                    self.last_tick = final
                elif isinstance(record, MessagesRecord) and not is_packed(record.packed):
                    raise ReplayError(f"record {point.position - 1} is not a batch of messages")
                yield final
            if (point.position, point.ticks) != (statement.position, statement.ticks):
                raise ReplayError(
                    f"it has {point.ticks} ticks in {point.position} records, "
                    f"where the players signed {statement.ticks} in {statement.position}"
                )
            if point.hash != statement.hash:
                raise ReplayError(f"its first {point.ticks} ticks are not those that the players signed")
            history.follow(statement)
            self.players.update((member.seat, member) for member in history.roster)
            self.signed_ticks.update((member.identity, point.ticks) for member in signers)
            self.last_checkpoint, self.vouchers = checkpoint, signers
            yield checkpoint
        if self.header.packed and next(records, None) is not None:
            raise ReplayError(f"no checkpoint covers what follows its first {point.ticks} ticks")

    def check(self) -> None:
        for _ in self.walk():
            pass

    def _checkpoints(self) -> Iterator[Checkpoint]:
        """Those that stand: a player who was left out may have been told that some ticks do not."""
        last_tick, known = self.end.last_tick if self.end else None, self.header.quotable
        for frame in read_frames(self._file):
            if frame.kind == Kind.CHECKPOINT:
                checkpoint = _decode(frame, Checkpoint, known)
                if last_tick is not None and checkpoint.statement.ticks > last_tick + 1:
                    return
                yield checkpoint

    def _records(self) -> Iterator[Record]:
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[list[Record]]:
        total_bytes, limit = 0, self._max_unpacked_bytes
        for frame in read_frames(self._file):
            if unpack := _UNPACKERS.get(frame.kind):
                expander = Expander(MAX_FRAME_BYTES)
                with _reading(frame):
                    records = unpack(frame.body, expander)
                total_bytes += expander.used_bytes
                if limit is not None and total_bytes > limit:
                    raise ReplayError(f"it unpacks to more than the limit of {limit:,} bytes")
                yield records
                del records  # before the next block is unpacked
