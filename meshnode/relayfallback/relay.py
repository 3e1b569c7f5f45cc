"""The relay, with no I/O but its archive. It joins lobbies, carried packets and matches to their clients.

A node is a link of the endpoint. Its packets come over UDP or, where that is blocked, through a WebSocket
tunnel, so it has the same encryption and the same pinned key either way. A browser speaks the lobby's JSON
and the chain's frames on a WebSocket of its own.
"""

import logging
import os
import sqlite3
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from meshnode.buckets import Buckets
from meshnode.net.address import Address, host_port
from meshnode.net.endpoint import Endpoint
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.limits import MIB, Limits, origin_of
from meshnode.relayfallback.lobbies import Contact, Lobbies, Visit
from meshnode.relayfallback.matches import Matches
from meshnode.relayfallback.messages import CARRY, CONTROL
from meshnode.relayfallback.room import Room
from meshnode.trust.identity import KEY_BYTES, Identity
from meshnode.units import SECOND_NS

MAX_FRAME_BYTES = 3 * MIB
FRAME_COST_BYTES = 256  # charged on top of each frame's size, so that the byte rates bound frame rates too
LOITER_NS = 20 * SECOND_NS  # for a connection that is in no lobby
RETENTION_S = 7 * 86_400

log = logging.getLogger("meshnode")


class Socket(Protocol):
    """A WebSocket. Sending never waits."""

    origin: str

    def send(self, message: bytes | str) -> None: ...

    def close(self) -> None: ...


class Relay:
    def __init__(
        self,
        identity: Identity,
        endpoint: Endpoint,
        archive: Archive,
        now_ns: int,
        *,
        limits: Limits | None = None,
        prefix: str = "",
        retention_s: float = RETENTION_S,
        entropy: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self.limits = limits = limits or Limits()
        self.lobbies = Lobbies(self, identity.public, limits, prefix, entropy)
        self.matches = Matches(identity, archive, limits, entropy, self._send, self._end_match)
        self.archive = archive
        self.counts: Counter[str] = Counter()
        self.refusals = self.lobbies.refusals
        self.trouble: str | None = None  # why the last write to the archive failed
        self.tunnels: dict[Address, Socket] = {}
        self.browsers: dict[bytes, Socket] = {}
        self.origins: dict[bytes, str] = {}  # of each link
        self._endpoint, self._retention_s = endpoint, retention_s
        self._connections: Counter[str] = Counter()  # by origin
        self._outside_ns: dict[bytes, int] = {}
        self._handshakes = Buckets(limits.handshakes_per_address_per_s, limits.connections_per_address)
        rates = limits.bytes_per_member_per_s, limits.bytes_per_session_per_s, limits.bytes_per_address_per_s
        self._from_member, self._session, self._address, self._to_member = (
            Buckets(rate, max(rate, MAX_FRAME_BYTES + FRAME_COST_BYTES)) for rate in (*rates, rates[0])
        )
        self._now_ns, self._tidy_ns, self._expiry_ns = now_ns, 0, 0
        endpoint.admit = lambda key: True
        endpoint.admit_from = lambda source: self._may_connect(self._origin(source), endpoint.now_ns)
        endpoint.on_link = self._on_link
        endpoint.on_frame = lambda key, frame: self.receive(key, frame, endpoint.now_ns)
        endpoint.carrier = self._tunnel
        endpoint.max_frame_bytes = MAX_FRAME_BYTES
        self.lobbies.on_change, self.lobbies.on_close = self._store, self._retire
        self.lobbies.check_origin = self._check_storage
        self.lobbies.restore(rooms := archive.rooms(), now_ns)
        for room in rooms:
            self.matches.open(room)

    def poll(self, now_ns: int) -> int:
        """Do what is due, and return when to be called again at the latest. Flush the endpoint after it."""
        self._now_ns = now_ns
        if now_ns >= self._tidy_ns:
            self._tidy(now_ns)
        due_ns = min(self.lobbies.poll(now_ns), self.matches.poll(now_ns))
        if now_ns >= self._expiry_ns:  # after the matches, which must see for themselves if a commit fails
            self._expire(now_ns)
        return min(due_ns, self._tidy_ns, self._expiry_ns)

    def receive(self, key: bytes, frame: bytes, now_ns: int) -> None:
        visit = self.lobbies.visits.get(key)
        cost = len(frame) + FRAME_COST_BYTES
        origin = self.browsers[key].origin if key in self.browsers else self.origins.get(key)
        if not (
            self._from_member.take(key, now_ns, cost)
            and self._address.take(origin, now_ns, cost)
            and (visit is None or self._session.take(visit.place, now_ns, cost))
        ):
            self.refusals["rate"] += 1
        elif frame and frame[0] == CONTROL:
            self.lobbies.receive(key, frame, self._describe(key), now_ns)
        elif frame and visit is not None:
            self._serve(key, visit, frame, now_ns)

    def open_socket(self, origin: str, now_ns: int) -> bool:
        """Count a WebSocket against the limits, unless they refuse it."""
        if allowed := self._may_connect(origin, now_ns):
            self._connections[origin] += 1
        return allowed

    def close_socket(self, origin: str) -> None:
        self._connections -= Counter([origin])

    def log_in(self, key: bytes, browser: Socket) -> None:
        """A key has one connection: the newest."""
        self._disconnect(key)
        self.browsers[key] = browser

    def contact(self, key: bytes, now_ns: int) -> Contact | None:
        return self._describe(key) if key in self.browsers or self._endpoint.path(key, now_ns) else None

    def tell(self, key: bytes, text: bytes) -> None:
        if browser := self.browsers.get(key):
            browser.send(text.decode())
        else:
            self._endpoint.send(key, text, reliably=True)

    def _serve(self, key: bytes, visit: Visit, frame: bytes, now_ns: int) -> None:
        room = visit.place.room
        if room.runs_on == "relay":
            self.matches.receive(room, key, frame, now_ns)
        elif room.runs_on == "mesh" and frame[0] == CARRY:
            peer = frame[1 : 1 + KEY_BYTES]
            other = self.lobbies.visits.get(peer)
            if other is None or other.place is not visit.place:
                self.refusals["strangers"] += 1
            else:
                self.counts["carried_packets"] += 1
                self.counts["carried_bytes"] += len(frame)
                self._endpoint.send_lossy(peer, frame[:1] + key + frame[1 + KEY_BYTES :])
        elif room.runs_on == "mesh" and not room.members[key.hex()].is_spectator:
            present = map(bytes.fromhex, self.lobbies.present(visit.place))
            reachable = {each for each in present if self.contact(each, now_ns)}
            self.matches.rule(room, key, self._describe(key).origin, frame, reachable)

    def _send(self, key: bytes, frame: bytes) -> None:
        if not self._to_member.take(key, self._now_ns, len(frame)):
            self.refusals["rate"] += 1
            return
        self.counts["match_frames"] += 1
        if browser := self.browsers.get(key):
            browser.send(frame)
        else:
            self._endpoint.send(key, frame)

    def _tunnel(self, _: bytes, packet: bytes, address: Address) -> None:
        if tunnel := self.tunnels.get(address):
            tunnel.send(packet)

    def _origin(self, address: Address) -> str:
        return self.tunnels[address].origin if address in self.tunnels else origin_of(address)

    def _describe(self, key: bytes) -> Contact:
        if browser := self.browsers.get(key):
            return Contact(browser.origin, None, is_browser=True)
        address = self._endpoint.address_of(key)
        return Contact(self.origins.get(key, ""), host_port(address) if address and address[1] else None)

    def _may_connect(self, origin: str, now_ns: int) -> bool:
        allowed = (
            self._connections[origin] < self.limits.connections_per_address
            and self._connections.total() < self.limits.connections
            and self._handshakes.take(origin, now_ns)
        )
        self.refusals["connections"] += not allowed
        return allowed

    def _on_link(self, key: bytes, is_up: bool) -> None:
        if key in self.origins:
            self.close_socket(self.origins.pop(key))
        if address := is_up and self._endpoint.address_of(key):
            self.origins[key] = origin = self._origin(address)
            self._connections[origin] += 1
            if browser := self.browsers.pop(key, None):
                browser.close()
            self.lobbies.reconnected(key)

    def _disconnect(self, key: bytes) -> None:
        self._endpoint.remove_peer(key)
        if browser := self.browsers.pop(key, None):
            browser.close()
        self.lobbies.reconnected(key)

    def _check_storage(self, origin: str) -> None:
        if self.matches.room_to_store(origin) <= 0:
            self.refusals["stored_bytes"] += 1
            raise ValueError("the relay stores as much as its limits allow, in all or for your address")

    def _store(self, room: Room) -> None:
        self._write(lambda: self.archive.save(room))
        self.matches.open(room)

    def _retire(self, room: Room) -> None:
        log_bytes = self.matches.close(room)
        self._write(lambda: self.archive.retire(room, log_bytes))

    def _end_match(self, room: Room, reason: str | None) -> None:
        self.lobbies.close(self.lobbies.places[room.code], reason)

    def _write(self, change: Callable[[], object]) -> object:
        """A lobby that cannot be stored still works until a restart, so a failure is only reported."""
        try:
            result, self.trouble = change(), None
        except sqlite3.Error as error:
            log.error("cannot write to the data folder: %s", error)
            result, self.trouble = None, str(error)
        return result

    def _tidy(self, now_ns: int) -> None:
        outside = [key for key in (*self.origins, *self.browsers) if key not in self.lobbies.visits]
        self._outside_ns = {key: self._outside_ns.get(key, now_ns) for key in outside}
        for key in outside:
            if now_ns - self._outside_ns[key] > LOITER_NS:
                del self._outside_ns[key]
                self._disconnect(key)
        self._tidy_ns = now_ns + SECOND_NS

    def _expire(self, now_ns: int) -> None:
        room_bytes = self.limits.stored_bytes - self.matches.stored_bytes()
        try:
            self.matches.hold_to_storage_limits()
            is_busy = self.archive.expire(self._retention_s, room_bytes, set(self.lobbies.places))
        except sqlite3.Error as error:
            log.error("cannot delete an old log: %s", error)
            is_busy = False
        self._expiry_ns = now_ns + (SECOND_NS // 50 if is_busy else SECOND_NS)
