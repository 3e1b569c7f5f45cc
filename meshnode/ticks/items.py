"""Items: everything that a member can put into the order. An event's payload is one `Batch` of them."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.trust.terms import Count, PublicKey, Seat

MAX_LABEL_CHARS = 256
MAX_BATCH_ITEMS = 1024

Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
Short = Annotated[bytes, Meta(max_length=512)]


class _Item(Struct, array_like=True, gc=False, frozen=True, forbid_unknown_fields=True):
    """Surplus fields are refused: whether deep nesting can be skipped depends on a node's own stack."""


class Input(_Item, tag=0, frozen=True):
    tick: Count
    repeated: bool
    payload: bytes


class Post(_Item, tag=1, frozen=True):
    packed: bytes  # see pack_messages


class DrawRequest(_Item, tag=2, frozen=True):
    id: Label


class Ready(_Item, tag=3, frozen=True):
    pass


class Pause(_Item, tag=4, frozen=True):
    paused: bool


class DelayReport(_Item, tag=5, frozen=True):
    """The sender's typical round trip to the others."""

    rtt_ms: Annotated[int, Meta(ge=0, le=60_000)]


class Checksum(_Item, tag=6, frozen=True):
    tick: Count
    value: Label


class SnapshotClaim(_Item, tag=7, frozen=True):
    tick: Count
    claim: Short


class Leave(_Item, tag=8, frozen=True):
    pass


class Accuse(_Item, tag=9, frozen=True):
    """The sender has not heard from `seat` for the drop timeout."""

    epoch: Count
    seat: Seat


class Join(_Item, tag=10, frozen=True):
    """A joiner's ticket, passed on by a member: the identity's signature on its event key."""

    epoch: Count
    identity: PublicKey
    event_key: Annotated[bytes, Meta(min_length=32, max_length=32)]
    signature: Short


class ForkProof(_Item, tag=11, frozen=True):
    seat: Seat
    first: Short
    second: Short


RosterItem = Leave | Accuse | Join | ForkProof
_OtherItem = Input | DrawRequest | Ready | Pause | DelayReport | Checksum | SnapshotClaim | RosterItem
Item = Post | _OtherItem


class Batch(Struct, array_like=True, gc=False, forbid_unknown_fields=True):
    first: Count  # the sender's sequence number of the first item
    items: Annotated[list[Item], Meta(max_length=MAX_BATCH_ITEMS)]


class _PostView(_Item, tag=1, frozen=True):
    packed: memoryview


class _BatchView(Struct, array_like=True, gc=False, forbid_unknown_fields=True):
    first: Count
    items: Annotated[list[_PostView | _OtherItem], Meta(max_length=MAX_BATCH_ITEMS)]


encode_batch = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode
_decode_view = msgspec.msgpack.Decoder(_BatchView).decode


def decode_batch(payload: bytes) -> Batch:
    """A payload that does not parse counts as empty, at every node alike."""
    try:
        return _decode(payload)
    except ValueError:
        return Batch(0, [])


def peek_items(payload: bytes) -> Sequence[object]:
    """The items of `decode_batch`, for a reader that has no use for messages. They are not copied."""
    try:
        return _decode_view(payload).items
    except ValueError:
        return ()
