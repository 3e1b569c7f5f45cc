"""A simulated match that climbs the whole ladder: nodes behind NATs meet at a real `Relay`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from random import Random
from typing import Any, cast

from meshnode.game.player import Player
from meshnode.game.verbs import Verbs
from meshnode.net.address import Address
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.guest import Guest
from meshnode.relayfallback.relay import Relay
from meshnode.relayfallback.uplink import UDP_FIRST_S
from meshnode.session.engine import Engine
from meshnode.session.ladder import make_engine
from meshnode.sim.match import Match
from meshnode.sim.nat import KINDS, MAX_FRAME_BYTES, Kind, Machine, Pending, Router
from meshnode.sim.network import Host
from meshnode.sim.trial import Trial
from meshnode.ticks.notices import Ended
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms
from meshnode.units import SECOND_NS


class _Tunnel:
    def __init__(self, machine: Machine, peer: bytes, origin: str) -> None:
        self._machine, self._peer, self.origin = machine, peer, origin

    def send(self, message: bytes | str) -> None:
        self._machine.send_tcp(self._peer, cast(bytes, message))

    def close(self) -> None:
        """A simulated tunnel is always there."""


class RelayMachine(Machine):
    def __init__(self, match: "LadderMatch", now_ns: int) -> None:
        super().__init__(match.relay_identity, match.routers)
        self.relay = Relay(
            match.relay_identity, self.endpoint, match.archive, now_ns, entropy=match.random.randbytes
        )
        for key, router in match.routers.items():
            self.relay.tunnels[self.tunnel_from(key)] = _Tunnel(self, key, router.public_host)

    def tunnel_from(self, peer: bytes) -> Address:
        return peer.hex(), 0

    def poll(self, now_ns: int) -> int:
        return min(self.relay.poll(now_ns), self.endpoint.flush(now_ns))


class NodeMachine(Machine):
    def __init__(self, match: "LadderMatch", index: int, make: Callable[[Guest], Engine]) -> None:
        super().__init__(match.identities[index], match.routers)
        self.engine: Engine | None = None
        self.guest = Guest(self.endpoint, match.relay_key, match.request, [self.router.inside])
        self.guest.tunnel = lambda packet: self.send_tcp(match.relay_key, packet)
        self._relay_address = match.routers[match.relay_key].inside
        self._make = make
        self._began_ns: int | None = None

    def poll(self, now_ns: int) -> int:
        endpoint, guest = self.endpoint, self.guest
        if self._began_ns is None:
            self._began_ns = now_ns
            endpoint.add_peer(guest.lobby_key, [self._relay_address], now_ns)
        endpoint.carry(guest.lobby_key, now_ns - self._began_ns > UDP_FIRST_S * SECOND_NS, now_ns)
        due_ns = guest.poll(now_ns)
        if self.engine is None and guest.match:
            self.engine = made = self._make(guest)
            guest.on_frame = lambda peer, frame: made.receive(peer, frame, endpoint.now_ns)
        if engine := self.engine:
            due_ns = min(due_ns, engine.poll(now_ns))
            for peer, frame in engine.outgoing:
                endpoint.send(peer, frame)
            engine.outgoing.clear()
            if engine.events and isinstance(engine.events[-1], Ended):
                guest.leave()
        return min(due_ns, endpoint.flush(now_ns))


class LadderMatch(Match):
    """A `Match` from a session file that names a relay. `nats` gives each node's router, by number."""

    def __init__(
        self,
        players: int,
        *,
        nats: Sequence[Kind] = (),
        mode: wire.Mode = "auto",
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.relay_identity = Identity(Random(f"relay {seed}").randbytes(32))
        self.relay_key = self.relay_identity.public
        self.archive = Archive(None, clock=lambda: self.now_ns / SECOND_NS)
        self._nats, self._mode = nats, mode
        super().__init__(players, seed=seed, **options)
        self.network.datagram_bytes = MAX_FRAME_BYTES
        self._start_relay()

    @property
    def relay(self) -> Relay:
        return cast(RelayMachine, self.relay_host.endpoint).relay

    def make_terms(self, settings: dict[str, Any], founders: int, seats: int) -> Terms:
        terms = super().make_terms({**settings, "relay_key": self.relay_key}, founders, seats)
        kinds: list[Kind] = [*self._nats, *KINDS[1:2] * (len(self.keys) - len(self._nats)), "open"]
        keys = [*self.keys, self.relay_key]
        self.routers = {
            key: Router(kind, number) for number, (key, kind) in enumerate(zip(keys, kinds, strict=True), 1)
        }
        names = tuple(key.hex() for key in self.keys)
        self.request = wire.Meet(
            terms.settings, names[:seats], founders, names[seats:], self._mode, protocol=wire.PROTOCOL
        )
        return terms

    def spawn(self, index: int, entropy_seed: int) -> tuple[Player, Host]:
        pending = Pending(spectate=index >= len(self.terms.seats))
        player = Player(cast(Verbs, pending), self.terms, self.game, wake=lambda: self.network.wake(host))

        def make(guest: Guest) -> Engine:
            entropy = Random(entropy_seed).randbytes
            player.engine = engine = make_engine(
                guest, self.identities[index], spectate=pending.spectate, entropy=entropy
            )
            player.take([])  # its messages go before its leave
            for verb, arguments in pending.verbs:
                getattr(engine, verb)(*arguments)
            return engine

        def after_turn() -> None:
            if machine.engine:
                events = machine.engine.events.copy()
                machine.engine.events.clear()
                player.take(events)
            if player.ended:
                self.network.remove(host)

        machine = NodeMachine(self, index, make)
        host = self.network.add(self.keys[index], machine, after_turn)
        host.offset_ns = self.random.randrange(10 * 3600 * SECOND_NS)
        return player, host

    def router(self, index: int) -> Router:
        return self.routers[self.keys[index]]

    def path(self, one: int, other: int) -> str:
        """How node `one` reaches `other`, as its `status` events would say."""
        host = self.hosts[one]
        machine = cast(NodeMachine, host.endpoint)
        if machine.guest.match and machine.guest.match[0] == "relay":
            return "relay"
        path = machine.endpoint.path(self.keys[other], host.local_ns(self.now_ns))
        return path.name if path else "peer"

    def cut_off_from_relay(self, nodes: Collection[int]) -> None:
        self.network.partition([[self.keys[index] for index in nodes], [self.relay_key]])

    def kill_relay(self) -> None:
        self.network.remove(self.relay_host)

    def restart_relay(self) -> None:
        """A new process on the same archive."""
        self.kill_relay()
        self._start_relay()

    def _start_relay(self) -> None:
        offset_ns = self.random.getrandbits(45)
        self.relay_host = self.network.add(self.relay_key, RelayMachine(self, self.now_ns + offset_ns))
        self.relay_host.offset_ns = offset_ns


class LadderTrial(Trial):
    """The mesh's faults, on real packets, with routers that change and a relay that crashes."""

    match: LadderMatch

    def make_match(self) -> Match:
        random = self.random
        players, options = random.choice([1, 2, 2, 2, 3, 3, 4, 4, 5]), self.options() | {"strangers": 0}
        nodes = players + options["late_players"] + options["spectators"]
        nats = random.choices(KINDS, weights=[1, 6, 2, 1], k=nodes)
        mode: wire.Mode = random.choice(["auto", "auto", "auto", "mesh"])
        self.note(f"LadderMatch({players}, nats={nats}, mode={mode!r}, {options})")
        self.tally.update(f"{kind} routers" for kind in nats)
        self._rooms: set[str] = set()
        return LadderMatch(players, nats=nats, mode=mode, seed=self.seed, **options)

    def faults(self) -> list[Callable[[], object]]:
        own = [self.crash_relay, self.lose_relay, self.reboot_router, self.change_router]
        return [*super().faults(), *own, *own]

    def run(self) -> None:
        match = self.match
        match.every(
            0.05, lambda: self._rooms.update(each.room.id for each in match.relay.lobbies.places.values())
        )
        if self.random.random() < 0.75:  # otherwise the faults hit the lobby and the punch
            match.run_until(lambda: all(player.started for player in match))
        super().run()
        self.tally.update({f"runs as {player.started.mode}" for player in match if player.started})

    def crash_relay(self) -> None:
        self.note("the relay crashes")
        self.tally["relay crashes"] += 1
        self.match.kill_relay()
        self.later(self.random.choice([0.01, 0.3, 1.5, 9]), self._start_relay)

    def lose_relay(self) -> None:
        index = self.pick()
        self.note(f"node {index} loses the relay")
        self.match.cut_off_from_relay([index])

    def reboot_router(self) -> None:
        index = self.pick()
        self.note(f"the router of node {index} forgets its mappings")
        self.tally["router reboots"] += 1
        self.match.router(index).forget()

    def change_router(self) -> None:
        index, kind = self.pick(), self.random.choice(KINDS[1:])
        self.note(f"the router of node {index} turns {kind}")
        self.tally["router changes"] += 1
        self.match.router(index).kind = kind
        self.match.router(index).forget()

    def calm(self) -> None:
        super().calm()
        # A carried packet takes two legs, and a full one two halves. At 10% on each, a third is lost.
        network = self.match.network
        network.default_link = replace(network.default_link, loss=network.default_link.loss / 2)
        self._start_relay()

    def is_lost(self) -> bool:
        """Also when everyone has left, so that the relay has closed the match."""
        return len(self._rooms) > 1 or super().is_lost()

    def _start_relay(self) -> None:
        if not self.match.relay_host.is_alive:
            self.note("the relay starts")
            self.match.restart_relay()
