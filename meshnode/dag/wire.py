"""How an event travels. Parents are named by sequence number, and by hash too where forks confuse that."""

from typing import Annotated

from msgspec import Meta, Struct, msgpack, structs

from meshnode.dag.event import COMMITMENT_BYTES, REVEAL_BYTES, Event, hashes_of, signable
from meshnode.dag.signatures import SIGNATURE_BYTES
from meshnode.trust.terms import MAX_PLAYERS, Seat

MAX_PAYLOAD_BYTES = 2 << 20

Sequence31 = Annotated[int, Meta(ge=0, lt=2**31)]  # so that the sum of two fits in 32 bits
Counts = Annotated[tuple[Sequence31, ...], Meta(max_length=MAX_PLAYERS)]


class WireEvent(Struct, tag=0, array_like=True, gc=False):
    epoch_tag: int
    creator: Seat
    timestamp_us: Annotated[int, Meta(ge=0, le=2**42)]
    base: Sequence31  # taken off each parent's number, so that it fits in one byte
    parents: Counts  # for each member, its parent's sequence number plus one, less `base`; or 0 for none
    signature: Annotated[bytes, Meta(min_length=SIGNATURE_BYTES, max_length=SIGNATURE_BYTES)]
    payload: Annotated[bytes, Meta(max_length=MAX_PAYLOAD_BYTES)] = b""
    commitment: Annotated[bytes, Meta(max_length=COMMITMENT_BYTES)] = b""
    reveal: Annotated[bytes, Meta(max_length=REVEAL_BYTES)] = b""
    parent_hashes: Annotated[bytes, Meta(max_length=32 * MAX_PLAYERS)] = b""

    def counts(self) -> list[int]:
        """For each member, how many of its events the parents vouch for. The creator's count is `seq`."""
        return [number and number + self.base for number in self.parents]

    @property
    def seq(self) -> int:
        number = self.parents[self.creator]
        return number and number + self.base

    def signed(self, epoch_id: bytes, parent_hashes: bytes) -> bytes:
        """The signature and what it must sign, if these are the parents."""
        return self.signature + signable(
            epoch_id,
            self.creator,
            self.seq,
            self.timestamp_us,
            parent_hashes,
            self.reveal,
            self.commitment,
            self.payload,
        )


def epoch_tag(number: int, epoch_id: bytes) -> int:
    """Routes a frame to its epoch, and differs from its neighbours'. The signature covers the whole id."""
    return int.from_bytes(epoch_id[:2], "little") & ~7 | number & 7


def to_wire(event: Event, tag: int, members: int, *, with_hashes: bool = False) -> WireEvent:
    parents, base = [0] * members, min([parent.seq for parent in event.parents], default=0)
    for parent in event.parents:
        parents[parent.creator] = parent.seq + 1 - base
    return WireEvent(
        tag,
        event.creator,
        event.timestamp_ns // 1000,
        base,
        tuple(parents),
        event.signed[:SIGNATURE_BYTES],
        event.payload,
        event.commitment,
        event.reveal,
        hashes_of(event.parents) if with_hashes else b"",
    )


def encode_event(wire: WireEvent) -> bytes:
    """As a part of a frame, without the empty fields at its end."""
    fields = [WireEvent.__struct_config__.tag, *structs.astuple(wire)]
    while not fields[-1]:
        fields.pop()
    return msgpack.encode(fields)
