"""Recovers lost events with no round trip, on links that lose packets.

Each event travels with the XOR of the two before it. That costs as much as repeating one, and it also
restores two that were lost in a row, which would otherwise hold up every round that they touch.
"""

import zlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.dag.wire import Sequence31, WireEvent, encode_event
from meshnode.gossip.mail import PACKET_BYTES

KEPT = 8
_RAW_DEFLATE = -9  # with no header, and the smallest window

_decode_event = msgspec.msgpack.Decoder(WireEvent).decode


class Parity(Struct, tag=13, array_like=True, gc=False):
    epoch_tag: int
    seq: Sequence31  # covers the sender's events `seq` and `seq - 1`
    mixed: Annotated[bytes, Meta(max_length=2 * PACKET_BYTES)]  # deflated, since much of it is zeros


def mix(epoch_tag: int, seq: int, older: bytes, newer: bytes) -> Parity:
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=2)  # quick to set up
    mixed = deflater.compress(_as_bytes(_as_number(older) ^ _as_number(newer))) + deflater.flush()
    return Parity(epoch_tag, seq, mixed)


def _unmix(parity: Parity, known: WireEvent) -> WireEvent:
    mixed = zlib.decompressobj(_RAW_DEFLATE).decompress(parity.mixed, max_length=PACKET_BYTES)
    lost = _as_bytes(int.from_bytes(mixed, "little") ^ _as_number(encode_event(known)))
    return _decode_event(lost[-1:] + lost[:-1])


def _as_number(encoded: bytes) -> int:
    return int.from_bytes(encoded[1:] + encoded[:1], "little")  # the header is never 0, so it marks the end


def _as_bytes(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8, "little")


class Recovery:
    """What one creator has sent on its link lately."""

    def __init__(self) -> None:
        self._events: dict[int, WireEvent] = {}
        self._parities: dict[int, Parity] = {}

    def keep(self, seq: int, wire: WireEvent) -> None:
        if len(wire.payload) < PACKET_BYTES:
            self._events[seq] = wire
            if len(self._events) > KEPT:
                del self._events[next(iter(self._events))]

    def recover(self, parity: Parity) -> list[WireEvent]:
        """The events that this parity restores, oldest first. They are as unverified as any."""
        self._parities[parity.seq] = parity
        if len(self._parities) > KEPT:
            del self._parities[next(iter(self._parities))]
        restored, seq, events = [], parity.seq, self._events
        while seq in self._parities and (seq in events) != (seq - 1 in events):
            known, lost = (seq, seq - 1) if seq in events else (seq - 1, seq)
            try:
                wire = _unmix(self._parities.pop(seq), events[known])
            except (ValueError, RecursionError, zlib.error):
                break
            self.keep(lost, wire)
            restored.append(wire)
            seq -= 1
        return restored[::-1]
