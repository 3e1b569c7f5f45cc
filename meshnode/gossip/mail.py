"""Collects what is to be said to each peer, and packs it into as few packets as it can.

A frame is a MessagePack array of parts.
"""

import msgspec

PACKET_BYTES = 1100  # what every link carries in one datagram

encode_part = msgspec.msgpack.Encoder().encode


class Mail:
    def __init__(self) -> None:
        self.parts: dict[bytes, list[bytes]] = {}
        self._riders: dict[bytes, list[bytes]] = {}

    def send(self, peer: bytes, part: bytes) -> None:
        """Queue an encoded part. Encode once for all the peers that get it."""
        self.parts.setdefault(peer, []).append(part)

    def send_with_next(self, peer: bytes, part: bytes) -> None:
        """Queue a part that is not worth a packet of its own. At the latest, a heartbeat takes it."""
        self._riders.setdefault(peer, []).append(part)

    def flush(self, outgoing: list[tuple[bytes, bytes]]) -> None:
        packed: list[bytes] = []
        frames: list[bytes] = []
        for peer, parts in self.parts.items():
            if peer in self._riders:
                parts += self._riders.pop(peer)
            if parts != packed:  # most often, everyone gets the same
                packed, frames = parts, _pack(parts)
            for frame in frames:
                outgoing.append((peer, frame))
        self.parts.clear()


def _pack(parts: list[bytes]) -> list[bytes]:
    frames, start, size = [], 0, 1
    for index, part in enumerate(parts):
        if index > start and (size + len(part) > PACKET_BYTES or index - start == 15):
            frames.append(_frame(parts[start:index]))
            start, size = index, 1
        size += len(part)
    frames.append(_frame(parts[start:]))
    return frames


def _frame(parts: list[bytes]) -> bytes:
    return b"".join([bytes([0x90 + len(parts)]), *parts])  # the header of an array of up to 15
