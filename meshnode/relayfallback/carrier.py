"""Packets that the relay carries between members, inside the datagrams of their links to it.

A full packet does not fit there, so it goes in halves. A stream would take it whole, but would send again
what the inner connection also sends again, and under loss the two would bury each other.
"""

from meshnode.net.connection import MAX_DATAGRAM_BYTES
from meshnode.relayfallback.messages import CARRY
from meshnode.trust.identity import KEY_BYTES

# A frame is CARRY, the other end's key, a piece's number (u16), and the piece.
WHOLE = 0  # as the number; 2n and 2n + 1 are the halves of packet n
HEAD_BYTES = 1 + KEY_BYTES + 2
MAX_WAITING_HALVES = 256


class Carrier:
    def __init__(self) -> None:
        self._number = 0
        self._halves: dict[tuple[bytes, int], bytes] = {}

    def wrap(self, peer: bytes, packet: bytes) -> list[bytes]:
        pieces = {WHOLE: packet}
        if HEAD_BYTES + len(packet) > MAX_DATAGRAM_BYTES:
            self._number, middle = self._number % 0xFFFE + 2, len(packet) // 2
            pieces = {self._number: packet[:middle], self._number + 1: packet[middle:]}
        return [bytes([CARRY]) + peer + key.to_bytes(2, "little") + piece for key, piece in pieces.items()]

    def unwrap(self, frame: bytes) -> bytes | None:
        """The packet, once all of it has come."""
        peer, piece = frame[1 : 1 + KEY_BYTES], frame[HEAD_BYTES:]
        number = int.from_bytes(frame[1 + KEY_BYTES : HEAD_BYTES], "little")
        if number == WHOLE:
            return piece
        if (other := self._halves.pop((peer, number ^ 1), None)) is not None:
            return other + piece if number & 1 else piece + other
        self._halves[peer, number] = piece[:MAX_DATAGRAM_BYTES]
        if len(self._halves) > MAX_WAITING_HALVES:
            del self._halves[next(iter(self._halves))]
        return None
