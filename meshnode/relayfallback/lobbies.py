"""The lobby service, with no I/O. A relay runs it for everyone, and a LAN host for its own lobby.

Members are told states, not changes: the lobby, the address book and the match, each whenever it differs
from what that member last got. So after a lost connection or a restart, entering again sets all right.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec

from meshnode.buckets import Buckets
from meshnode.net.address import HostPort
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.codes import new_code, parse_code
from meshnode.relayfallback.limits import Limits, site_of
from meshnode.relayfallback.room import DEFAULT_MAX_PLAYERS, NO_BROWSERS, Room
from meshnode.relayfallback.topology import Topology
from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import Settings
from meshnode.units import MS_NS, SECOND_NS

SWEEP_NS = SECOND_NS // 4
PUBLISH_NS = SECOND_NS // 100  # changes closer together than this share their messages
ABSENCE_NS = 10 * SECOND_NS  # then a silent member is out of a lobby
ABANDONED_NS = 60 * SECOND_NS  # beyond its stall timeout, a match with nobody connected is kept so long
MAX_WAIT_NS = 24 * 3600 * SECOND_NS  # for a lobby to start
ADDRESSES_PER_SITE = 10  # an IPv6 site may guess as fast as so many addresses
DECISION_NS = 8 * SECOND_NS  # for a full lobby's players to say whom they reach


class Contact(NamedTuple):
    """How a member is connected."""

    origin: str
    public: HostPort | None  # its UDP address, if it has one
    is_browser: bool = False


class Line(Protocol):
    """The way to the members."""

    def contact(self, key: bytes, now_ns: int) -> Contact | None:
        """None if it is not answering."""

    def tell(self, key: bytes, text: bytes) -> None: ...


@dataclass
class Visit:
    """What is known of a member since it last entered."""

    place: "Place"
    public: HostPort | None = None
    reach: wire.Reach | None = None
    is_present: bool = True
    told: dict[type, bytes] = field(default_factory=dict)


@dataclass(eq=False)
class Place:
    """A room, and what need not outlast the process."""

    room: Room
    opened_ns: int
    seen_ns: dict[str, int] = field(default_factory=dict)  # by member, until it leaves
    full_since_ns: int | None = None


class Lobbies:
    def __init__(
        self,
        line: Line,
        relay_key: bytes,
        limits: Limits,
        prefix: str = "",
        entropy: Callable[[int], bytes] = os.urandom,
    ) -> None:
        """Without `relay_key` there is no signed chain to fall back on, and every match is a mesh."""
        self.on_change: Callable[[Room], None] = lambda room: None  # called before any member is told
        self.on_close: Callable[[Room], None] = lambda room: None
        self.check_origin: Callable[[str], None] = lambda origin: None  # may refuse a new room
        self.places: dict[str, Place] = {}  # by code
        self.visits: dict[bytes, Visit] = {}
        self.refusals: Counter[str] = Counter()
        self._line, self._relay_key, self._limits = line, relay_key, limits
        self._prefix, self._entropy = prefix, entropy
        guesses, openings = (
            limits.wrong_codes_per_address_per_minute,
            limits.new_lobbies_per_address_per_minute,
        )
        self._guesses = Buckets(guesses / 60, guesses)
        self._site_guesses = Buckets(ADDRESSES_PER_SITE * guesses / 60, ADDRESSES_PER_SITE * guesses)
        self._openings = Buckets(openings / 60, openings)
        self._ops = Buckets(limits.ops_per_member_per_s, 5 * limits.ops_per_member_per_s)
        self._changed: dict[Place, bool] = {}  # and whether what is stored has
        self._sweep_ns = self._publish_ns = 0

    def restore(self, rooms: Iterable[Room], now_ns: int) -> None:
        for room in rooms:
            self.places[room.code] = Place(room, now_ns, dict.fromkeys(room.members, now_ns))

    def receive(self, key: bytes, frame: bytes, contact: Contact, now_ns: int) -> None:
        is_refusal = key not in self.visits
        try:
            op = wire.decode_op(frame)
            bucket = key, isinstance(op, wire.Reach)  # chatter must not cost a report
            if not self._ops.take(bucket, now_ns):
                self.refusals["ops"] += 1
                raise ValueError(f"over the limit of {self._limits.ops_per_member_per_s} lobby ops a second")
            is_refusal = isinstance(op, wire.Enter)
            if isinstance(op, wire.Host | wire.Join | wire.Meet):
                self._enter(key, op, contact, now_ns)
            elif visit := self.visits.get(key):
                self._act(key, visit, op)
            elif not isinstance(op, wire.Reach | wire.Leave):
                raise ValueError("you are not in a lobby")
        except ValueError as error:
            self._line.tell(key, wire.encode((wire.Refused if is_refusal else wire.Error)(str(error))))

    def reconnected(self, key: bytes) -> None:
        """A new connection may be another process, so it must enter again."""
        if visit := self.visits.pop(key, None):
            self._changed.setdefault(visit.place, False)

    def poll(self, now_ns: int) -> int:
        if now_ns >= self._sweep_ns:
            self._sweep_ns = now_ns + SWEEP_NS
            self._sweep(now_ns)
        if self._changed and now_ns >= self._publish_ns:
            self._publish_ns = now_ns + PUBLISH_NS
            while self._changed:
                self._publish(*self._changed.popitem(), now_ns)
        return min(self._sweep_ns, self._publish_ns) if self._changed else self._sweep_ns

    def present(self, place: Place) -> dict[str, Visit]:
        visits = ((key, self.visits.get(bytes.fromhex(key))) for key in place.seen_ns)
        return {key: visit for key, visit in visits if visit and visit.place is place}

    def close(self, place: Place, reason: str | None = None) -> None:
        for key in self.present(place):
            self._dismiss(bytes.fromhex(key), reason)
        del self.places[place.room.code]
        self._changed.pop(place, None)
        self.on_close(place.room)

    def _enter(
        self, key: bytes, op: wire.Host | wire.Join | wire.Meet, contact: Contact, now_ns: int
    ) -> None:
        if isinstance(op, wire.Join):
            place, is_spectator = self._find(key, op, contact.origin, now_ns), op.spectate
        elif isinstance(op, wire.Meet):
            place, is_spectator = self._meet(key, op, contact.origin, now_ns), key.hex() not in op.seats
        else:
            most = op.max_players or max(
                op.players, min(DEFAULT_MAX_PLAYERS, self._limits.players_per_session)
            )
            if most < op.players:
                raise ValueError(f"a match for at most {most} cannot wait for {op.players} players")
            while (code := new_code(self._prefix, self._entropy)) in self.places:
                pass
            place, is_spectator = self._open(code, op, op.players, most, contact.origin, now_ns), False
            place.room.host = key.hex()
        place.room.admit(key.hex(), op, is_spectator, contact.is_browser, self._limits)
        if key in self.visits and self.visits[key].place is not place:
            self._remove(self.visits[key].place, key.hex())
        self.places[place.room.code] = place
        self.visits[key] = Visit(place, contact.public)
        place.seen_ns[key.hex()] = now_ns
        self._changed[place] = True

    def _find(self, key: bytes, join: wire.Join, origin: str, now_ns: int) -> Place:
        place = self.places.get(parse_code(join.code))
        if place is None or key.hex() not in place.room.members:
            # Past the limit a right code fails too, or the limit would slow no guesser.
            if now_ns < max(self._guesses.ready_ns(origin), self._site_guesses.ready_ns(site_of(origin))):
                self.refusals["wrong_codes"] += 1
                raise ValueError("too many wrong codes from your address; wait a minute and try again")
            if place is None:
                self._guesses.take(origin, now_ns)
                self._site_guesses.take(site_of(origin), now_ns)
                raise ValueError(f"no lobby has the code {parse_code(join.code)}")
            if place.room.terms and not any(visit.is_present for visit in self.present(place).values()):
                raise ValueError("nobody in that match is connected any more")
        place.room.check_fit(join)
        return place

    def _meet(self, key: bytes, meet: wire.Meet, origin: str, now_ns: int) -> Place:
        keys = (*meet.seats, *meet.spectators)
        if key.hex() not in keys or len(set(keys)) != len(keys) or meet.founders > len(meet.seats):
            raise ValueError("the session does not list your key, or lists one twice, or has too few seats")
        file = msgspec.structs.replace(meet, name="", meta={})
        code = tagged_hash("session-file", wire.encode(file)).hex()
        if code in self.places:
            return self.places[code]
        place = self._open(code, meet, meet.founders, len(meet.seats), origin, now_ns)
        place.room.file = file
        return place

    def _open(
        self, code: str, op: wire.Host | wire.Meet, size: int, most: int, origin: str, now_ns: int
    ) -> Place:
        limits = self._limits
        if most > limits.players_per_session:
            raise self._over(
                "players", f"this relay allows {limits.players_per_session} players in a session"
            )
        if len(self.places) >= limits.lobbies:
            raise self._over("lobbies", f"this relay is full: it holds its limit of {limits.lobbies} lobbies")
        if sum(place.room.origin == origin for place in self.places.values()) >= limits.lobbies_per_address:
            raise self._over(
                "lobbies", f"your address holds its limit of {limits.lobbies_per_address} lobbies"
            )
        if not self._openings.take(origin, now_ns):
            raise self._over("lobbies", "too many new lobbies from your address; wait a minute and try again")
        self.check_origin(origin)
        settings: Settings = msgspec.structs.replace(op.settings, relay_key=self._relay_key)
        mode = op.mode if self._relay_key else "mesh"
        return Place(Room(self._entropy(16).hex(), code, origin, settings, size, most, mode, None), now_ns)

    def _over(self, limit: str, reason: str) -> ValueError:
        self.refusals[limit] += 1
        return ValueError(reason)

    def _act(self, key: bytes, visit: Visit, op: wire.Op) -> None:
        place, room = visit.place, visit.place.room
        if isinstance(op, wire.Reach):
            visit.reach = op
            self._changed.setdefault(place, False)
        elif isinstance(op, wire.Leave):
            self._remove(place, key.hex())
        elif isinstance(op, wire.Say):
            if room.terms:
                raise ValueError("the match has started, so use `send`")
            index = room.players.index(key.hex()) if key.hex() in room.players else None
            text = wire.encode(wire.LobbyMessage(index, key.hex(), op.data))
            for member, listener in self.present(place).items():
                self._update(member, listener, room.describe())  # so that the index means something
                self._line.tell(bytes.fromhex(member), text)
        elif key.hex() != room.host:
            raise ValueError("only the host can start, lock or kick")
        elif room.terms and not isinstance(op, wire.Lock):
            raise ValueError("the match has already started")
        else:
            self._changed[place] = True
            if isinstance(op, wire.Kick):
                self._remove(place, room.kick(op.player), "the host has kicked you from the lobby")
            elif isinstance(op, wire.Lock):
                room.is_locked = True
            else:
                room.is_hurried = True

    def _remove(self, place: Place, key: str, reason: str | None = None) -> None:
        room = place.room
        if key in self.present(place):
            self._dismiss(bytes.fromhex(key), reason)
        place.seen_ns.pop(key, None)
        if room.terms is None or room.members[key].is_spectator:
            del room.members[key]
        self._changed[place] = True
        if room.terms is None and key == room.host:
            self.close(place, "the host has left the lobby")
        elif not place.seen_ns:
            self.close(place)

    def _dismiss(self, key: bytes, reason: str | None) -> None:
        del self.visits[key]
        if reason:
            self._line.tell(key, wire.encode(wire.Refused(reason)))

    def _sweep(self, now_ns: int) -> None:
        for key, visit in self.visits.items():
            contact = self._line.contact(key, now_ns)
            public = (contact and contact.public) or visit.public
            if (bool(contact), public) != (visit.is_present, visit.public):
                visit.is_present, visit.public = bool(contact), public
                self._changed.setdefault(visit.place, False)
            if contact:
                visit.place.seen_ns[key.hex()] = now_ns
        for place in list(self.places.values()):
            self._expire(place, now_ns)

    def _expire(self, place: Place, now_ns: int) -> None:
        room = place.room
        if room.terms is None and now_ns - place.opened_ns > MAX_WAIT_NS:
            self.close(place, "the lobby has waited for a day, and is closed")
            return
        if room.terms is None and place.full_since_ns is not None:
            self._changed.setdefault(place, False)
        patience_ns = ABANDONED_NS + room.settings.stall_timeout_ms * MS_NS if room.terms else ABSENCE_NS
        for key in [key for key, seen_ns in place.seen_ns.items() if now_ns - seen_ns > patience_ns]:
            if room.code in self.places:
                self._remove(place, key, "the lobby heard nothing from you for too long")

    def _publish(self, place: Place, is_stored: bool, now_ns: int) -> None:
        room, present = place.room, self.present(place)
        reports = {key: visit.reach for key, visit in present.items() if visit.reach}
        topology = Topology(reports)
        if room.terms is None and self._decide(place, topology, now_ns):
            is_stored, present = True, self.present(place)
        if is_stored:
            self.on_change(room)
        lobby, players = room.describe(), set(room.players)
        match = room.runs_on and wire.Match(room.runs_on, msgspec.msgpack.encode(room.terms))
        entries = [
            wire.Entry(key, visit.reach.addresses, visit.public)
            for key, visit in present.items()
            if visit.reach
        ]
        for key, visit in present.items():
            self._update(key, visit, lobby)
            if visit.reach and not room.is_chain_bound:
                peers = [
                    each for each in entries if each.key != key and (key in players or each.key in players)
                ]
                carried = topology.cut_off_from(key, players) if match and self._relay_key else []
                self._update(key, visit, wire.Book(peers, tuple(carried)))
            if match:
                self._update(key, visit, match)

    def _decide(self, place: Place, topology: Topology, now_ns: int) -> bool:
        """Start the match if it is time. Mesh or chain is chosen here, once."""
        room, present = place.room, self.present(place)
        founders = room.founders
        is_full = len(founders) == room.size or room.is_hurried
        if not is_full or not all(key in present and present[key].is_present for key in founders):
            place.full_since_ns = None
            return False
        place.full_since_ns = place.full_since_ns or now_ns
        if room.mode == "relay" or any(room.members[key].is_browser for key in room.players):
            room.begin("relay")
        elif topology.is_settled(founders) or now_ns - place.full_since_ns > DECISION_NS:
            room.begin("mesh" if room.mode == "mesh" or topology.holds_a_mesh(founders) else "relay")
        else:
            return False
        if room.runs_on == "mesh":
            for key in [key for key, member in room.members.items() if member.is_browser]:
                self._remove(place, key, NO_BROWSERS)
        return True

    def _update(self, key: str, visit: Visit, event: wire.Event) -> None:
        text = wire.encode(event)
        if visit.told.get(type(event)) != text:
            visit.told[type(event)] = text
            self._line.tell(bytes.fromhex(key), text)
