"""How an event travels. Parents are named by sequence number, and by hash too where forks confuse that."""

from typing import Annotated

from msgspec import Meta, Struct

from meshnode.dag.event import REVEAL_BYTES, SIGNATURE_BYTES, Event, signable
from meshnode.trust.terms import MAX_PLAYERS, Seat

MAX_PAYLOAD_BYTES = 2 << 20

Sequence32 = Annotated[int, Meta(ge=0, lt=2**32)]
Counts = Annotated[tuple[Sequence32, ...], Meta(max_length=MAX_PLAYERS)]


class WireEvent(Struct, tag=0, array_like=True, omit_defaults=True, gc=False):
    epoch_tag: int
    creator: Seat
    timestamp_ns: Annotated[int, Meta(ge=0, le=2**52)]
    # For each member, its parent's sequence number plus one, or 0. So the creator's is the event's own.
    parents: Counts
    signature: Annotated[bytes, Meta(min_length=SIGNATURE_BYTES, max_length=SIGNATURE_BYTES)]
    payload: Annotated[bytes, Meta(max_length=MAX_PAYLOAD_BYTES)] = b""
    commitment: Annotated[bytes, Meta(max_length=32)] = b""
    reveal: Annotated[bytes, Meta(max_length=REVEAL_BYTES)] = b""
    parent_hashes: Annotated[bytes, Meta(max_length=32 * MAX_PLAYERS)] = b""

    def signed(self, epoch_id: bytes, parent_hashes: bytes) -> bytes:
        """The signature and what it must sign, if these are the parents."""
        return self.signature + signable(
            epoch_id,
            self.creator,
            self.parents[self.creator],
            self.timestamp_ns,
            parent_hashes,
            self.reveal,
            self.commitment,
            self.payload,
        )


def epoch_tag(epoch_id: bytes) -> int:
    """Routes a frame to its epoch. The signature covers the whole id."""
    return int.from_bytes(epoch_id[:4], "little")


def to_wire(event: Event, tag: int, members: int, *, with_hashes: bool = False) -> WireEvent:
    parents = [0] * members
    for parent in event.parents:
        parents[parent.creator] = parent.seq + 1
    return WireEvent(
        tag,
        event.creator,
        event.timestamp_ns,
        tuple(parents),
        event.signed[:SIGNATURE_BYTES],
        event.payload,
        event.commitment,
        event.reveal,
        event.parent_hashes() if with_hashes else b"",
    )
