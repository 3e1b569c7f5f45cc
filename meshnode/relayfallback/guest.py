"""A node's side of a lobby and of the ladder, with no I/O.

A guest enters the lobby, and again whenever its link there is new. It tries every address that the book
gives, reports whom it reaches, and lets the relay carry a link only where the lobby finds no other way.
"""

import ipaddress
import logging
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec

from meshnode.net.address import CARRIED, Address, HostPort, is_loopback
from meshnode.net.endpoint import Endpoint
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.carrier import Carrier
from meshnode.relayfallback.messages import CARRY, CONTROL
from meshnode.trust.terms import Terms

STEP_NS = 100_000_000
# A punch gets this long, plus six round trips. It is counted in steps, so that a node which was held up
# has still tried for so long.
PUNCH_STEPS = 10
MAX_PUNCH_STEPS = 50
MAX_WAITING_OPS = 32

log = logging.getLogger("meshnode")


class Guest:
    def __init__(
        self,
        endpoint: Endpoint,
        lobby_key: bytes,
        request: wire.Host | wire.Join | wire.Meet,
        addresses: Iterable[HostPort],
        native: Callable[[Iterable[HostPort]], list[Address]] = list,
        *,
        has_relay: bool = True,
    ) -> None:
        """`addresses` are this node's own. `native` puts others' into the socket's form."""
        self.on_event: Callable[[wire.Event], None] = lambda event: None
        self.on_frame: Callable[[bytes, bytes], None] = lambda peer, frame: None  # the match's frames
        self.on_peer: Callable[[bytes], None] = lambda key: None  # the book has a new key
        self.tunnel: Callable[[bytes], None] = lambda packet: None  # a way to the relay without UDP
        self.lobby: wire.Lobby | None = None
        self.match: tuple[Literal["mesh", "relay"], Terms] | None = None
        self.refusal: str | None = None
        self.peers: dict[bytes, wire.Entry] = {}
        self.listed: dict[bytes, list[Address]] = {}  # addresses from a session file
        self._endpoint, self.lobby_key, self._has_relay = endpoint, lobby_key, has_relay
        self._request = request
        self._addresses = tuple(addresses)[: wire.MAX_ADDRESSES]
        self._native = native
        self._carrier = Carrier()
        self._steps_left: dict[bytes, int] = {}  # of each peer's punch
        self._reported: wire.Reach | None = None
        self._is_inside = False
        self._waiting: list[wire.Op] = []  # ops given while outside
        self._step_ns = 0
        endpoint.on_frame = self._receive
        endpoint.on_link = self._on_link
        endpoint.carrier = self._carry

    def ask(self, op: wire.Op) -> None:
        """Send an op to the lobby, now or on entering. Raises ValueError if too many are waiting."""
        if self._is_inside:
            self._tell(op)
        elif len(self._waiting) < MAX_WAITING_OPS:
            self._waiting.append(op)
        else:
            raise ValueError(f"the lobby is not answering, and {MAX_WAITING_OPS} ops already wait for it")

    def leave(self) -> None:
        if self.refusal is None:
            self._tell(wire.Leave())
            self.refusal = "left"

    def is_player(self, key: bytes) -> bool:
        return self.lobby is not None and any(player.key == key.hex() for player in self.lobby.players)

    def poll(self, now_ns: int) -> int:
        if now_ns >= self._step_ns:
            self._step_ns = now_ns + STEP_NS
            for key, steps in self._steps_left.items():
                self._steps_left[key] = max(steps - 1, 0)
            self._report(now_ns)
        return self._step_ns

    def _tell(self, op: wire.Op) -> None:
        self._endpoint.send(self.lobby_key, wire.encode(op), reliably=True)

    def _on_link(self, peer: bytes, is_up: bool) -> None:
        if peer == self.lobby_key:
            self._is_inside, self._reported = False, None
            if is_up and self.refusal is None:
                self._tell(self._request)

    def _receive(self, peer: bytes, frame: bytes) -> None:
        if peer != self.lobby_key:
            if peer in self.peers:
                self.on_frame(peer, frame)
        elif not frame:
            return
        elif frame[0] == CONTROL:
            self._hear(frame, self._endpoint.now_ns)
        elif frame[0] == CARRY and self._has_relay:
            if packet := self._carrier.unwrap(frame):
                self._endpoint.receive(packet, CARRIED, self._endpoint.now_ns)
        else:
            self.on_frame(peer, frame)

    def _carry(self, peer: bytes, packet: bytes, _: Address) -> None:
        if peer == self.lobby_key:
            self.tunnel(packet)
        else:
            for frame in self._carrier.wrap(peer, packet):
                self._endpoint.send_lossy(self.lobby_key, frame)

    def _hear(self, text: bytes, now_ns: int) -> None:
        try:
            event = wire.decode_event(text)
            if isinstance(event, wire.Match):
                self._begin(event.mode, msgspec.msgpack.decode(event.terms, type=Terms))
        except (ValueError, RecursionError) as error:
            log.warning("the lobby sent something that this release cannot read: %s", error)
            return
        if isinstance(event, wire.Lobby):
            self._come_in(event)
            if self._reported is None:
                self._report(now_ns)
        elif isinstance(event, wire.Book):
            self._read_book(event, now_ns)
        elif isinstance(event, wire.Refused):
            self.refusal, self._is_inside = event.reason, False
        self.on_event(event)

    def _come_in(self, lobby: wire.Lobby) -> None:
        self.lobby, self._is_inside = lobby, True
        if isinstance(host := self._request, wire.Host):  # from now on, to come back is to join
            self._request = wire.Join(
                lobby.code, build=host.settings.build, protocol=host.protocol, name=host.name, meta=host.meta
            )
        while self._waiting:
            self._tell(self._waiting.pop(0))

    def _begin(self, mode: Literal["mesh", "relay"], terms: Terms) -> None:
        if self.match is not None:
            return
        pinned = self.lobby_key if self._has_relay else b""
        if (
            terms.settings.relay_key != pinned
            or terms.founders > len(terms.seats)
            or not self._is_asked(terms)
        ):
            self.refusal = "the lobby started a match on other terms than were asked for"
            return
        self.match = mode, terms
        if mode == "relay":
            for key in list(self.peers):
                self._forget(key)

    def _is_asked(self, terms: Terms) -> bool:
        if not isinstance(file := self._request, wire.Meet):
            return True
        settings = msgspec.structs.replace(file.settings, relay_key=self.lobby_key)
        return terms == Terms(settings, tuple(map(bytes.fromhex, file.seats)), file.founders)

    def _read_book(self, book: wire.Book, now_ns: int) -> None:
        entries = {bytes.fromhex(entry.key): entry for entry in book.peers}
        for key in [key for key in self.peers if key not in entries]:
            # In a match, a peer is missing from the book whenever it has lost the relay, so it is kept
            # while it answers or has a seat.
            if not self.is_player(key) and not (self.match and self._endpoint.path(key, now_ns)):
                self._forget(key)
        for key, entry in entries.items():
            if self.peers.get(key) != entry and self._is_allowed(entry.key):
                self._try(key, entry, now_ns)
            if key != self.lobby_key:
                self._endpoint.carry(key, entry.key in book.carried, now_ns)

    def _is_allowed(self, key: str) -> bool:
        file = self._request
        return not isinstance(file, wire.Meet) or key in file.seats or key in file.spectators

    def _try(self, key: bytes, entry: wire.Entry, now_ns: int) -> None:
        is_new = key not in self.peers
        self.peers[key] = entry
        if key != self.lobby_key:
            direct = [*self.listed.get(key, ()), *self._usable(entry.addresses)]
            public = self._usable([entry.public] if entry.public else [])
            punched = [each for each in public if each not in direct and not is_loopback(each)]
            self._endpoint.add_peer(key, direct + public, now_ns, punched)
        to_lobby = self._endpoint.path(self.lobby_key, now_ns)
        round_trips = int(6e6 * to_lobby.rtt_ms // STEP_NS) if to_lobby else 0
        if is_new or self.match is None:
            self._steps_left[key] = min(PUNCH_STEPS + round_trips, MAX_PUNCH_STEPS)
        if is_new:
            self.on_peer(key)

    def _forget(self, key: bytes) -> None:
        del self.peers[key], self._steps_left[key]
        if key != self.lobby_key:
            self._endpoint.remove_peer(key)

    def _usable(self, places: Iterable[HostPort]) -> list[Address]:
        """Others chose these, so only single hosts count, and loopback only if the lobby is there too."""
        lobby = self._endpoint.address_of(self.lobby_key)
        is_local = lobby is None or not lobby[1] or is_loopback(lobby)
        usable = []
        for host, port in places:
            try:
                address = ipaddress.ip_address(host)
            except ValueError:
                continue
            is_host = not (address.is_multicast or address.is_unspecified or address.is_link_local)
            if is_host and "%" not in host and (is_local or not address.is_loopback):
                usable.append((host, port))
        return self._native(usable)

    def _report(self, now_ns: int) -> None:
        if not self._is_inside or self.lobby is None:
            return
        if "relay" in (self.lobby.mode, self.match and self.match[0]):
            return
        linked, failed = [], []
        for key, steps_left in self._steps_left.items():
            path = self._endpoint.path(key, now_ns)
            if path and path.name != "relay":
                linked.append(key.hex())
                self._steps_left[key] = 0  # a path that dies is news at once
            elif not steps_left:
                failed.append(key.hex())
        reach = wire.Reach(self._addresses, tuple(linked), tuple(failed))
        if reach != self._reported:
            self._reported = reach
            self._tell(reach)
