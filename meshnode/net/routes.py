"""Which way a connection's packets go: probes keep NATs open, time each route and find the best one.

A probe asks, answers, or does both, and carries a MAC under a secret that the connection shared. Packets
go only where a probe was answered. An address that has not answered gets one probe for each packet that
came from it, never a larger one, unless the address book names it.
"""

import os
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from hmac import compare_digest

from meshnode.net.address import Address

PROBE_EVERY_NS = 200_000_000
STALE_NS = 750_000_000  # plus two round trips, with no answer
TRAFFIC_NS = 450_000_000  # a frame this recent shows that the route works, at least towards this node
BUSY_PROBE_EVERY_NS = 1_000_000_000  # so then only the way out needs checking
MAX_BUSY_PROBE_EVERY_NS = 3_000_000_000  # in a crowd, where others pass on what a link loses
MAX_ROUTES = 24
MAX_OPEN_ASKS = 256

# A QUIC packet's first byte always has bit 0x40 or 0x80.
PROBE, BYE = 0, 1
_LAYOUT = struct.Struct("<BQQ")  # kind, ask, answer
_MAC_BYTES = 8
PROBE_BYTES = _LAYOUT.size + _MAC_BYTES


@dataclass(slots=True)
class Route:
    answered_ns: int | None = None
    asked_ns: int = 0
    rtt_ns: int = 0


class Routes:
    def __init__(
        self,
        first: Address,
        secret: bytes,
        dialled: bool,
        send: Callable[[bytes, Address], None],
        now_ns: int,
    ) -> None:
        self.current = first  # the handshake has proved it
        self.heard_ns = -TRAFFIC_NS  # the last frame on the current route
        self._vouched_ns = 0  # the last time that traffic stood in for a probe
        self._routes: dict[Address, Route] = {}
        self._route(first).answered_ns = now_ns
        self._send_key, self._receive_key = secret + bytes([dialled]), secret + bytes([not dialled])
        self._send = send
        self._asks: dict[int, tuple[Address, int]] = {}

    @property
    def rtt_ns(self) -> int:
        return self._routes[self.current].rtt_ns

    def silent_ns(self, now_ns: int) -> int:
        route = self._routes[self.current]
        return now_ns - max(route.answered_ns or 0, self._vouched_ns) - 2 * route.rtt_ns

    def is_stale(self, now_ns: int) -> bool:
        return self.silent_ns(now_ns) > STALE_NS

    def keep_up(self, now_ns: int, crowding: int) -> None:
        """Probe the current route, unless it is busy and answered its last probe."""
        route = self._routes[self.current]
        since_ns = now_ns - min(crowding * BUSY_PROBE_EVERY_NS, MAX_BUSY_PROBE_EVERY_NS)
        is_answered = since_ns < route.asked_ns <= (route.answered_ns or 0)
        if is_answered and now_ns - self.heard_ns < TRAFFIC_NS:
            self._vouched_ns = now_ns
        else:
            self._probe(self.current, now_ns, ask=True)

    def probe(self, addresses: Iterable[Address], now_ns: int) -> None:
        for address in addresses:
            self._probe(address, now_ns, ask=True)

    def say_bye(self) -> None:
        self._seal(_LAYOUT.pack(BYE, 0, 0), self.current)

    def notice(self, source: Address, size: int, now_ns: int) -> None:
        """A packet came from off the current route: the peer's port may have changed."""
        if size >= PROBE_BYTES and now_ns - self._route(source).asked_ns >= PROBE_EVERY_NS:
            self._probe(source, now_ns, ask=True)

    def receive(self, packet: bytes, source: Address, now_ns: int) -> bool:
        """Take a probe. False if the peer has said goodbye."""
        body, mac = packet[: _LAYOUT.size], packet[_LAYOUT.size :]
        if not compare_digest(mac, blake2b(body, key=self._receive_key, digest_size=_MAC_BYTES).digest()):
            return True
        kind, ask, answer = _LAYOUT.unpack(body)
        if kind == BYE:
            return False
        if answer in self._asks:
            self._answered(*self._asks.pop(answer), now_ns)
        if ask:
            self._probe(source, now_ns, ask=not answer and source != self.current, answer=ask)
        return True

    def _answered(self, address: Address, asked_ns: int, now_ns: int) -> None:
        route = self._route(address)
        sample_ns = now_ns - asked_ns
        route.rtt_ns = (3 * route.rtt_ns + sample_ns) // 4 if route.rtt_ns else sample_ns
        is_new = route.answered_ns is None
        route.answered_ns = now_ns
        if self.is_stale(now_ns) or (address[1] and (is_new or not self.current[1])):
            self.current = address

    def _probe(self, address: Address, now_ns: int, *, ask: bool, answer: int = 0) -> None:
        nonce = 0
        if ask:
            nonce = int.from_bytes(os.urandom(8)) or 1
            self._asks[nonce] = (address, now_ns)
            self._route(address).asked_ns = now_ns
            if len(self._asks) > MAX_OPEN_ASKS:
                del self._asks[next(iter(self._asks))]
        self._seal(_LAYOUT.pack(PROBE, nonce, answer), address)

    def _seal(self, body: bytes, address: Address) -> None:
        self._send(body + blake2b(body, key=self._send_key, digest_size=_MAC_BYTES).digest(), address)

    def _route(self, address: Address) -> Route:
        if address not in self._routes:
            if len(self._routes) >= MAX_ROUTES:
                del self._routes[next(each for each in self._routes if each != self.current)]
            self._routes[address] = Route()
        return self._routes[address]
