"""What a client and the relay's sequencer send each other. Any frame may be lost, doubled or overtaken."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.relayfallback.chain.links import Link, Note, Number, Seats, Signature
from meshnode.trust.checkpoint import Statement
from meshnode.trust.terms import MAX_PLAYERS, Count, PublicKey

DATAGRAM_BYTES = 1100  # a larger frame travels on a stream, where it is slow rather than lost
SLOWEST_BYTE_NS = 2_000  # so it is not sent again before it could have arrived at this pace
HEARTBEAT_NS = 200_000_000
MAX_FRAME_INPUTS = 64

WATCH, PLAY, LEAVE = range(3)


class _Frame(Struct, array_like=True, gc=False):
    pass


class Hello(_Frame, tag=0):
    """A new process. Repeated until a `Welcome` holds every founder's signature and the client's seat."""

    spectate: bool
    signature: bytes = b""  # a founder's, on the genesis of the last Welcome


class Sync(_Frame, tag=1):
    """The heartbeat. The client has the links before `position`, and asks for those before `until`."""

    position: Number
    until: Number
    sent_ns: Count
    rtt_ms: Annotated[int, Meta(ge=0, le=60_000)] | None  # None until a Head has come
    wish: Annotated[int, Meta(ge=WATCH, le=LEAVE)]


class Inputs(_Frame, tag=2):
    messages: Annotated[list[bytes], Meta(max_length=MAX_FRAME_INPUTS)]


class Submit(_Frame, tag=3):
    note: Note


class Vouch(_Frame, tag=4):
    """The answer to the `ask` in the link at position `asked_at`."""

    asked_at: Number
    statement: Statement
    signature: Signature


class Welcome(_Frame, tag=8):
    genesis: bytes
    signatures: Annotated[tuple[bytes, ...], Meta(max_length=MAX_PLAYERS)]  # empty for a founder yet to come
    seats: Annotated[tuple[PublicKey, ...], Meta(max_length=MAX_PLAYERS)]
    position: Number  # nothing that an earlier process of this key sent is chained from here on


class Head(_Frame, tag=9):
    """The answer to every `Sync`."""

    position: Number
    sent_ns: Count
    time_ns: Count
    typical_rtt_ms: Count
    silent: Seats


class Links(_Frame, tag=10):
    links: list[Link]


class Previews(_Frame, tag=11):
    """Other players' inputs, ahead of their tick."""

    messages: list[bytes]


class Refusal(_Frame, tag=12):
    reason: str


decode_request = msgspec.msgpack.Decoder(Hello | Sync | Inputs | Submit | Vouch).decode
decode_reply = msgspec.msgpack.Decoder(Welcome | Head | Links | Previews | Refusal).decode


def encode_links(encoded: list[bytes]) -> bytes:
    """A `Links` frame, from links as they are stored."""
    return msgspec.msgpack.encode((Links.__struct_config__.tag, [msgspec.Raw(link) for link in encoded]))


def chunks(messages: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Inputs in groups that each fit a datagram, unless one alone does not."""
    chunk: list[bytes] = []
    size = 0
    for message in messages:
        if chunk and size + len(message) > DATAGRAM_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(message)
        size += len(message) + 3
    if chunk:
        yield chunk
