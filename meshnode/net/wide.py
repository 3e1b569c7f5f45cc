"""Wide packets, for a link between two nodes on one machine.

QUIC costs by the packet, and loopback carries packets fifty times as large as the internet must. A tunnel
also looks like loopback, but its packets come from a port other than the one that the peer has bound.
"""

import socket
from typing import NamedTuple

from meshnode.net.address import Address, is_loopback
from meshnode.net.hello import TAG_BYTES
from meshnode.net.quic import PACKET_BYTES

MAX_WIDE_BYTES = 65_000
PACKETS_PER_BUFFER = 128  # several peers send their windows at once, and the socket must hold them
HEADER_BYTES = 40 + 8 + TAG_BYTES  # IPv6, UDP and the link's own
IP_MTU = 14  # Linux's number, which the socket module lacks


class Wide(NamedTuple):
    port: int = 0  # this node's own
    packet_bytes: int = 0  # 0 if this node neither sends nor takes wide packets

    @classmethod
    def of(cls, bound: socket.socket) -> "Wide":
        port, buffer_bytes = bound.getsockname()[1], bound.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        try:
            with socket.socket(type=socket.SOCK_DGRAM) as asker:
                asker.connect(("127.0.0.1", port))  # which sends nothing
                route_bytes = asker.getsockopt(socket.IPPROTO_IP, IP_MTU) - HEADER_BYTES
        except OSError:
            return NARROW
        size = min(route_bytes, buffer_bytes // PACKETS_PER_BUFFER, MAX_WIDE_BYTES)
        return cls(port, size) if size > PACKET_BYTES else NARROW

    def bytes_for(self, source: Address, *, is_offered: bool) -> int:
        return self.packet_bytes if is_offered and is_loopback(source) else 0


NARROW = Wide()
