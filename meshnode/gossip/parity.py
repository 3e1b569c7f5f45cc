"""Recovers lost events with no round trip, on links that lose packets.

Each event travels with the XOR of the two before it. That costs as much as repeating one, and it also
restores two that were lost in a row, which would otherwise hold up every round that they touch.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.dag.wire import Sequence32, WireEvent
from meshnode.gossip.mail import PACKET_BYTES, encode_part

KEPT = 8

_decode_event = msgspec.msgpack.Decoder(WireEvent).decode


class Parity(Struct, tag=13, array_like=True, gc=False):
    epoch_tag: int
    seq: Sequence32  # covers the sender's events `seq` and `seq - 1`
    mixed: Annotated[bytes, Meta(max_length=PACKET_BYTES)]


def as_number(encoded: bytes) -> int:
    return int.from_bytes(encoded)  # a part never starts with a zero byte, so its length survives


def as_bytes(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)


class Recovery:
    """What one creator has sent on its link lately."""

    def __init__(self) -> None:
        self._events: dict[int, WireEvent] = {}
        self._parities: dict[int, bytes] = {}

    def keep(self, seq: int, wire: WireEvent) -> None:
        if len(wire.payload) < PACKET_BYTES:
            self._events[seq] = wire
            if len(self._events) > KEPT:
                del self._events[next(iter(self._events))]

    def recover(self, parity: Parity) -> list[WireEvent]:
        """The events that this parity restores, oldest first. They are as unverified as any."""
        self._parities[parity.seq] = parity.mixed
        if len(self._parities) > KEPT:
            del self._parities[next(iter(self._parities))]
        restored, seq, events = [], parity.seq, self._events
        while seq in self._parities and (seq in events) != (seq - 1 in events):
            known, lost = (seq, seq - 1) if seq in events else (seq - 1, seq)
            try:
                wire = _decode_event(
                    as_bytes(as_number(self._parities.pop(seq)) ^ as_number(encode_part(events[known])))
                )
            except (ValueError, RecursionError):
                break
            self.keep(lost, wire)
            restored.append(wire)
            seq -= 1
        return restored[::-1]
