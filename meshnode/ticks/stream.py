"""The final stream: records in, numbered and hash-chained events out.

Members, joiners, spectators and replays all run their records through a `Stream`, so all of them
derive the same numbers, seeds and hashes.
"""

from hashlib import sha256

import msgspec
from msgspec import Struct

from meshnode.ticks.records import (
    DrawRecord,
    MessagesRecord,
    Record,
    RosterRecord,
    TickRecord,
    count_messages,
    encode_record,
    unpack_messages,
)
from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import Count, Genesis, Seat
from meshnode.units import SECOND_NS

SPAN_SECONDS = 2
SPAN_KEY_BYTES = 16


class Tick(Struct, gc=False):
    number: int
    time_ns: int
    seed: bytes
    hash: bytes
    players: tuple[int, ...]  # the seats that the record's statuses and payloads belong to
    record: TickRecord


class Messages(Struct, gc=False):
    """Consecutive messages of one sender. They stay one buffer until `bodies` is called."""

    index: int  # of the first
    count: int
    tick: int | None
    record: MessagesRecord

    def bodies(self) -> list[bytes]:
        return unpack_messages(self.record.packed)


class Draw(Struct, gc=False):
    tick: int | None
    record: DrawRecord


class RosterChange(Struct, gc=False):
    index: int  # of the first message after the change
    record: RosterRecord


Final = Tick | Messages | Draw | RosterChange


class Point(Struct, array_like=True):
    """A place in the stream, with all that is needed to go on from there."""

    position: Count
    hash: bytes
    ticks: Count
    messages: Count
    players: tuple[Seat, ...]
    span_keys: tuple[bytes, bytes]  # of the latest even span and the latest odd span


def carries_span_key(tick: int, tick_rate: int) -> bool:
    return (tick + tick_rate) % (SPAN_SECONDS * tick_rate) == 0


class Stream:
    def __init__(self, tick_rate: int, point: Point) -> None:
        self.tick_rate = tick_rate
        self.point = msgspec.structs.replace(point)

    @classmethod
    def start(cls, genesis: Genesis) -> "Stream":
        session, terms = genesis.session_id, genesis.terms
        first_key = tagged_hash("span", session)[:SPAN_KEY_BYTES]
        point = Point(0, tagged_hash("chain", session), 0, 0, tuple(range(terms.founders)), (first_key, b""))
        return cls(terms.settings.tick_rate, point)

    def seed(self, tick: int) -> bytes:
        """The seed of the newest tick, or of one at most a second after it."""
        key = self.point.span_keys[tick // (SPAN_SECONDS * self.tick_rate) % 2]
        return sha256(b"meshnode/seed" + key + tick.to_bytes(8, "little")).digest()

    def append(self, record: Record, encoded: bytes | None = None) -> Final:
        """Extend the chain. A caller that has the record's encoding passes it to save the work."""
        point = self.point
        link = sha256(point.hash)
        link.update(encoded or encode_record(record))
        point.hash = link.digest()
        point.position += 1
        if isinstance(record, TickRecord):
            return self._tick(record)
        tick = point.ticks if self.tick_rate else None
        if isinstance(record, MessagesRecord):
            batch = Messages(point.messages, count_messages(record.packed), tick, record)
            point.messages += batch.count
            return batch
        if isinstance(record, DrawRecord):
            return Draw(tick, record)
        self._seat(record)
        return RosterChange(point.messages, record)

    def _tick(self, record: TickRecord) -> Tick:
        point, number = self.point, self.point.ticks
        point.ticks += 1
        if record.joined or record.left:
            self._seat(record)
        if record.span_key:
            even, odd = point.span_keys
            in_odd_span = number // (SPAN_SECONDS * self.tick_rate) % 2
            point.span_keys = (record.span_key, odd) if in_odd_span else (even, record.span_key)
        time_ns = number * SECOND_NS // self.tick_rate
        return Tick(number, time_ns, self.seed(number), point.hash, point.players, record)

    def _seat(self, change: TickRecord | RosterRecord) -> None:
        self.point.players = tuple(sorted({*self.point.players, *change.joined}.difference(change.left)))
