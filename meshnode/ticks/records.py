"""The records of the final stream: all that the hash chain covers, and all that a replay must store."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise

import msgspec
from msgspec import Struct

from meshnode.trust.terms import Count, Seat

MAX_MESSAGE_BYTES = 1 << 20

_U32 = struct.Struct("<I")

FRESH, REPEATED, MISSING = range(3)
STATUS_NAMES = ("fresh", "repeated", "missing")


class TickRecord(Struct, tag=0, array_like=True, gc=False):
    statuses: bytes  # one per joined player, by ascending seat; so are the payloads
    payloads: tuple[bytes, ...]
    order: tuple[Seat, ...]  # every joined player: in fair order, the missing last
    joined: tuple[Seat, ...] = ()
    left: tuple[Seat, ...] = ()
    span_key: bytes = b""  # on the tick one second before each span of seeds


class MessagesRecord(Struct, tag=1, array_like=True, gc=False):
    sender: Seat
    time_ns: Count
    packed: bytes  # see pack_messages


class DrawRecord(Struct, tag=2, array_like=True, gc=False):
    sender: Seat
    id: str
    value: bytes


class RosterRecord(Struct, tag=3, array_like=True, gc=False):
    """A roster change in a session with no ticks."""

    joined: tuple[Seat, ...]
    left: tuple[Seat, ...]


Record = TickRecord | MessagesRecord | DrawRecord | RosterRecord

encode_record = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode


def pack_messages(messages: Sequence[bytes]) -> bytes:
    """A batch as one buffer: the count, each length (all u32), then the bodies."""
    return b"".join([struct.pack(f"<{len(messages) + 1}I", len(messages), *map(len, messages)), *messages])


def count_messages(packed: bytes) -> int:
    return _U32.unpack_from(packed)[0] if len(packed) >= 4 else 0


def is_packed(packed: bytes) -> bool:
    """Whether a stranger's buffer is a batch of one or more messages within the size limit."""
    count = count_messages(packed)
    if not 0 < count < len(packed) // 4:
        return False
    lengths = struct.unpack_from(f"<{count}I", packed, 4) if count > 1 else _U32.unpack_from(packed, 4)
    total: int = sum(lengths)
    return 4 * count + 4 + total == len(packed) and (
        total <= MAX_MESSAGE_BYTES or max(lengths) <= MAX_MESSAGE_BYTES
    )


def message_at(packed: bytes, place: int) -> bytes:
    *before, length = struct.unpack_from(f"<{place + 1}I", packed, 4)
    start = 4 * count_messages(packed) + 4 + sum(before)
    return packed[start : start + length]


def unpack_messages(packed: bytes) -> list[bytes]:
    count = count_messages(packed)
    if count == 1:
        return [packed[8:]]
    edges = accumulate(struct.unpack_from(f"<{count}I", packed, 4), initial=4 * count + 4)
    return [packed[start:end] for start, end in pairwise(edges)]
