"""What is signed on the chain: players' inputs and notes, and the relay's links.

A link is a tick or an interlude. An interlude has no inputs: it orders notes and roster changes
between ticks, during a pause, and in a match with no ticks. Each link signs the signature before it.
"""

import struct
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.ticks.items import MAX_BATCH_ITEMS, Checksum, DrawRequest, Pause, Post, Ready
from meshnode.ticks.records import is_packed
from meshnode.trust.checkpoint import Checkpoint, Statement
from meshnode.trust.identity import SIGNATURE_BYTES, Identity, recover, tagged_hash
from meshnode.trust.terms import MAX_PLAYERS, Count, Digest, PublicKey, Seat

NO_SIGNATURE = bytes(SIGNATURE_BYTES)
SHARE_BYTES = 68
MAX_PAYLOAD_BYTES = 1 + SHARE_BYTES + 8192
MAX_NOTE_BYTES = 2 << 20

# The first byte of an input's payload.
IS_REPEAT = 1
HAS_SHARE = 2
FOLLOWS = 4  # void unless the sender's input for the tick before is in the chain

Signature = Annotated[bytes, Meta(min_length=SIGNATURE_BYTES, max_length=SIGNATURE_BYTES)]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
Seats = Annotated[tuple[Seat, ...], Meta(max_length=MAX_PLAYERS)]

_U32 = struct.Struct("<I")
_INPUT_HEAD = struct.Struct("<IH")


def sign_input(identity: Identity, session: bytes, tick: int, payload: bytes) -> bytes:
    signature = identity.sign(sha256(session + _U32.pack(tick) + payload).digest())
    return _INPUT_HEAD.pack(tick, len(payload)) + payload + signature


def is_input(message: bytes) -> bool:
    """Whether a stranger's bytes have the shape of an input. The functions below assume it."""
    length = len(message) - _INPUT_HEAD.size - SIGNATURE_BYTES
    if not 1 <= length <= MAX_PAYLOAD_BYTES or _INPUT_HEAD.unpack_from(message)[1] != length:
        return False
    return length > SHARE_BYTES or not input_flags(message) & HAS_SHARE


def input_tick(message: bytes) -> int:
    return int.from_bytes(message[:4], "little")


def input_flags(message: bytes) -> int:
    return message[_INPUT_HEAD.size]


def input_parts(message: bytes) -> tuple[bytes, bytes]:
    """The share, which may be empty, and the game's payload."""
    body = message[_INPUT_HEAD.size + 1 : -SIGNATURE_BYTES]
    return (body[:SHARE_BYTES], body[SHARE_BYTES:]) if input_flags(message) & HAS_SHARE else (b"", body)


def input_signer(session: bytes, message: bytes) -> bytes | None:
    digest = sha256(session + message[:4] + message[_INPUT_HEAD.size : -SIGNATURE_BYTES]).digest()
    return recover(digest, message[-SIGNATURE_BYTES:])


class Header(Struct, array_like=True, frozen=True, tag=33):
    """All that is needed to check the relay's signature on a link. Players show each other one as a note."""

    is_tick: bool
    number: Number
    inputs_hash: Digest
    previous: Signature
    signature: Signature

    @property
    def name(self) -> str:
        return f"{'tick' if self.is_tick else 'interlude'} {self.number}"

    def digest(self, session: bytes) -> bytes:
        signed = session + _U32.pack(self.number) + self.inputs_hash + self.previous
        return sha256(signed).digest() if self.is_tick else tagged_hash("interlude", signed)


class Share(Struct, array_like=True, frozen=True, tag=32):
    """A share of randomness that no input is at hand to carry."""

    share: Annotated[bytes, Meta(min_length=SHARE_BYTES, max_length=SHARE_BYTES)]


class NoteBatch(Struct, array_like=True, gc=False):
    first: Count  # the sender's sequence number of the first item
    items: Annotated[
        list[Post | DrawRequest | Ready | Pause | Checksum | Share | Header],
        Meta(min_length=1, max_length=MAX_BATCH_ITEMS),
    ]


class Note(Struct, array_like=True, gc=False):
    """Whatever a player says other than an input. The relay adds the seat and the time of arrival."""

    batch: Annotated[bytes, Meta(max_length=MAX_NOTE_BYTES)]
    signature: Signature
    seat: Seat = 0
    time_ns: Count = 0


def note_digest(session: bytes, batch: bytes) -> bytes:
    return tagged_hash("note", session, batch)


class Extras(Struct, array_like=True, gc=False):
    """What the relay says about a link, beside the inputs."""

    position: Number  # links before this one
    time_ns: Count
    due_ns: (
        Annotated[int, Meta(ge=-(2**53), le=2**53)] | None
    )  # of the next tick; None while the tick clock stands
    notes: tuple[Note, ...] = ()
    seated: tuple[PublicKey, ...] = ()  # keys that take the next open seats
    joined: Seats = ()
    left: Seats = ()
    checkpoint: Checkpoint | None = None
    ask: Statement | None = None  # for members to complete and sign, as of the end of this link
    end: str | None = None


class Link(Struct, array_like=True, gc=False):
    number: Number  # a tick's number, or an interlude's position
    inputs: Annotated[tuple[bytes, ...], Meta(max_length=MAX_PLAYERS)] | None  # None in an interlude
    extras: bytes
    previous: Signature
    signature: Signature = NO_SIGNATURE

    def header(self) -> Header:
        inputs_hash = sha256(b"".join([_U32.pack(len(each)) + each for each in self.inputs or ()]))
        inputs_hash.update(self.extras)
        return Header(
            self.inputs is not None, self.number, inputs_hash.digest(), self.previous, self.signature
        )


def sign_link(
    relay: Identity,
    session: bytes,
    number: int,
    inputs: Sequence[bytes] | None,
    extras: Extras,
    previous: bytes,
) -> Link:
    link = Link(number, None if inputs is None else tuple(inputs), encode(extras), previous)
    link.signature = relay.sign(link.header().digest(session))
    return link


MALFORMED = (ValueError, RecursionError)  # what decoding a stranger's bytes can raise

encode = msgspec.msgpack.Encoder().encode
decode_link = msgspec.msgpack.Decoder(Link).decode
decode_extras = msgspec.msgpack.Decoder(Extras).decode
_decode_batch = msgspec.msgpack.Decoder(NoteBatch).decode


def read_note(note: Note) -> NoteBatch | None:
    """The items of a note, or None if it is malformed."""
    try:
        batch = _decode_batch(note.batch)
    except MALFORMED:
        return None
    if encode(batch) != note.batch:  # surplus fields could hold what another language's decoder refuses
        return None
    return batch if all(is_packed(item.packed) for item in batch.items if isinstance(item, Post)) else None
