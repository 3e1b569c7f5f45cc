"""Routers, and machines behind them that run the real links: QUIC, probes, punching and the relay.

The simulator's network carries their UDP packets as its frames, so its faults hit single packets.
"""

import struct
from collections.abc import Callable
from typing import Any, Literal

from meshnode.net.address import CARRIED, Address, HostPort
from meshnode.net.endpoint import Endpoint
from meshnode.net.hello import HELLO, TAG_BYTES
from meshnode.net.quic import PACKET_BYTES, pick_engine
from meshnode.trust.identity import Identity

Kind = Literal["open", "cone", "symmetric", "no-udp"]
KINDS: tuple[Kind, ...] = ("open", "cone", "symmetric", "no-udp")

PORT = 7400
TCP = 0  # as both ports: a packet in the WebSocket tunnel
_HEADER = struct.Struct("<HHH")  # source port, destination port, length
MAX_FRAME_BYTES = _HEADER.size + TAG_BYTES + PACKET_BYTES


class Router:
    """Lets a packet in only from where one has gone. A cone keeps one public port for all."""

    def __init__(self, kind: Kind, number: int) -> None:
        self.kind = kind
        self.public_host = f"198.51.100.{number}"
        self._private_host = f"10.{number}.0.2"
        self._ports: dict[HostPort, int] = {}  # by remote address
        self._port = PORT

    @property
    def inside(self) -> HostPort:
        """The address that the machine behind it sees as its own."""
        return self.public_host if self.kind == "open" else self._private_host, PORT

    def forget(self) -> None:
        """Drop every mapping, as a reboot does. New ones get other ports."""
        self._ports.clear()
        self._port += 1

    def let_out(self, remote: HostPort) -> int | None:
        """The public port of a packet to `remote`."""
        if self.kind in ("open", "no-udp"):
            return PORT if self.kind == "open" else None
        if remote not in self._ports:
            self._port += self.kind == "symmetric"
            self._ports[remote] = self._port
        return self._ports[remote]

    def lets_in(self, remote: HostPort, port: int) -> bool:
        if self.kind in ("open", "no-udp"):
            return self.kind == "open" and port == PORT
        return self._ports.get(remote) == port


class Machine:
    """One process with one UDP socket. Subclasses add what runs on it."""

    def __init__(self, identity: Identity, routers: dict[bytes, Router]) -> None:
        self.outgoing: list[tuple[bytes, bytes]] = []
        self.endpoint = Endpoint(identity, pick_engine(), self._send_udp)
        self.router = routers[identity.public]
        self._routers = routers
        self._keys = {router.public_host: key for key, router in routers.items()}

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> None:
        source_port, port, length = _HEADER.unpack_from(frame)
        packet, source = frame[_HEADER.size :][:length], (self._routers[peer].public_host, source_port)
        if port == TCP:
            self.endpoint.receive(packet, self.tunnel_from(peer), now_ns)
        elif self.router.lets_in(source, port):
            self.endpoint.receive(packet, source, now_ns)

    def tunnel_from(self, peer: bytes) -> Address:
        return CARRIED

    def send_tcp(self, peer: bytes, packet: bytes) -> None:
        self._put(peer, TCP, TCP, packet)

    def _send_udp(self, packet: bytes, to: Address) -> None:
        if to[0] in self._keys and (port := self.router.let_out((to[0], to[1]))):
            self._put(self._keys[to[0]], port, to[1], packet)

    def _put(self, peer: bytes, source_port: int, port: int, packet: bytes) -> None:
        frame = _HEADER.pack(source_port, port, len(packet)) + packet
        # Handshakes hold real random signatures, whose lengths vary. Padded, they leave a run repeatable.
        is_handshake = packet.startswith(HELLO) or packet[TAG_BYTES] & 0x80
        self.outgoing.append((peer, frame.ljust(MAX_FRAME_BYTES) if is_handshake else frame))


class Pending:
    """Stands for an engine until the relay has chosen one, and keeps the game's verbs for it."""

    has_room = True

    def __init__(self, *, spectate: bool) -> None:
        self.spectate = spectate
        self.leaving = False
        self.verbs: list[tuple[str, tuple[Any, ...]]] = []

    def send(self, messages: tuple[bytes, ...]) -> int:
        return 0

    def __getattr__(self, verb: str) -> Callable[..., None]:
        def keep(*arguments: Any) -> None:
            self.leaving |= verb == "leave"
            self.verbs.append((verb, arguments))

        return keep
