"""A whole match in the simulator, with the same verbs as `meshnode.testing.cluster`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import TYPE_CHECKING, Any

import msgspec

from meshnode.dag.signatures import is_signed_by
from meshnode.game.module import Game
from meshnode.game.player import Player, assert_agreed
from meshnode.session.engine import Engine
from meshnode.session.node import Node
from meshnode.sim.network import Host, Link, Network
from meshnode.trust.identity import Identity
from meshnode.trust.terms import MAX_PLAYERS, Settings, Terms
from meshnode.units import SECOND_NS

if TYPE_CHECKING:
    import networkx


class Match:
    """Nodes are numbered: the founders, the late players, the strangers, then the spectators.

    Late players have a seat in the terms. Strangers take open seats, as through a lobby. Only the
    founders run from the start; `join` starts the others. Other keywords are session settings.
    """

    def __init__(
        self,
        players: int,
        *,
        game: Any = None,
        seed: int = 0,
        delay_ms: float = 0.1,
        jitter_ms: float = 0.0,
        loss: float = 0.0,
        duplication: float = 0.0,
        reordering: float = 0.0,
        kbit_per_s: float | None = None,
        late_players: int = 0,
        strangers: int = 0,
        spectators: int = 0,
        nodes: Mapping[int, Callable[..., Node]] | None = None,
        early_decision: bool = True,
        **settings: Any,
    ) -> None:
        """`nodes` gives some numbers another kind of node, such as one from `meshnode.sim.dishonest`."""
        self.random = Random(f"match {seed}")
        self.network = Network(seed, Link(delay_ms, jitter_ms, loss, duplication, reordering, kbit_per_s))
        self.game = None if game is None else Game.load(game)
        seats = players + late_players
        self.identities = [Identity(self.random.randbytes(32)) for _ in range(seats + strangers + spectators)]
        self.keys = [identity.public for identity in self.identities]
        self.terms = self.make_terms(
            {"schema": self.game.schema_json if self.game else "", "open_seats": strangers, **settings},
            players,
            seats,
        )
        self.hosts: dict[int, Host] = {}
        self.players: dict[int, Player] = {}
        self.former: list[Player] = []  # of processes that were restarted
        self._first_spectator = seats + strangers
        self._nodes = nodes or {}
        self._early_decision = early_decision
        self._check_signature = lru_cache(512)(is_signed_by)  # once for all the nodes
        for index in range(players):
            self.join(index)

    def __getitem__(self, index: int) -> Player:
        return self.players[index]

    def __iter__(self) -> Iterator[Player]:
        return (self.players[index] for index in sorted(self.players))

    def __len__(self) -> int:
        return len(self.players)

    @property
    def now_ns(self) -> int:
        return self.network.now_ns

    @property
    def running(self) -> list[Player]:
        return [self.players[index] for index, host in self.hosts.items() if host.is_alive]

    def make_terms(self, settings: dict[str, Any], founders: int, seats: int) -> Terms:
        if unknown := settings.keys() - set(Settings.__struct_fields__):
            raise ValueError(f"there is no setting {min(unknown)!r}")
        if not 1 <= founders <= seats <= MAX_PLAYERS:
            raise ValueError(f"a match has 1 to {MAX_PLAYERS} players")
        return Terms(msgspec.convert(settings, Settings), tuple(self.keys[:seats]), founders)

    def make_engine(self, index: int, entropy: Callable[[int], bytes], *, spectate: bool) -> Engine:
        kind = self._nodes.get(index, Node)
        identity, early = self.identities[index], self._early_decision
        node = kind(self.terms, identity, entropy=entropy, spectate=spectate, early_decision=early)
        node.around.check_signature = self._check_signature
        for key in self.keys[len(self.terms.seats) : self._first_spectator]:
            node.introduce(key)
        return node

    def join(self, index: int) -> Player:
        """Start node `index` as a new process."""
        if index in self.hosts and self.hosts[index].is_alive:
            raise ValueError(f"node {index} is already running")
        if index in self.players:
            self.former.append(self.players[index])
        self.players[index], self.hosts[index] = self.spawn(index, self.random.getrandbits(64))
        return self.players[index]

    def spawn(self, index: int, entropy_seed: int) -> tuple[Player, Host]:
        """Run a process under the key of node `index`. Two with one seed are twins, and fork."""
        engine = self.make_engine(
            index, Random(entropy_seed).randbytes, spectate=index >= self._first_spectator
        )
        player = Player(engine, self.terms, self.game, wake=lambda: self.network.wake(host))

        def after_turn() -> None:
            events = engine.events.copy()
            engine.events.clear()
            player.take(events)
            if player.ended:
                self.network.remove(host)

        host = self.network.add(self.keys[index], engine, after_turn)
        host.offset_ns = self.random.randrange(10 * 3600 * SECOND_NS)  # no two machines booted together
        return player, host

    def kill(self, index: int) -> None:
        self.network.remove(self.hosts[index])

    def restart(self, index: int) -> Player:
        self.kill(index)
        return self.join(index)

    def freeze(self, index: int, seconds: float) -> None:
        """Stop a process for a while, as a debugger or a sleeping laptop does."""
        self.hosts[index].frozen_until_ns = self.now_ns + int(seconds * SECOND_NS)

    def skew_clock(self, index: int, *, jump_s: float = 0.0, drift_ppm: int = 0) -> None:
        host = self.hosts[index]
        local_ns = host.local_ns(self.now_ns) + int(jump_s * SECOND_NS)
        host.drift_ppm = drift_ppm
        host.offset_ns += local_ns - host.local_ns(self.now_ns)
        self.network.wake(host)

    def set_link(self, one: int, other: int | None = None, *, both_ways: bool = True, **changes: Any) -> None:
        """Change fields of `Link` from node `one` to `other`, or to everyone."""
        links, own = self.network.links, self.keys[one]
        for key in self.keys if other is None else [self.keys[other]]:
            for pair in [(own, key), (key, own)][: 1 + both_ways]:
                links[pair] = replace(links.get(pair, self.network.default_link), **changes)

    def partition(self, *sides: Collection[int]) -> None:
        """Cut the links between these sides. With one side, the rest are the other."""
        rest = [set(range(len(self.keys))).difference(sides[0])] if len(sides) == 1 else []
        self.network.partition([self.keys[index] for index in side] for side in (*sides, *rest))

    def connect_only(self, topology: "networkx.Graph") -> None:
        """Cut every link that is not an edge of this graph of node numbers."""
        import networkx

        for one, other in networkx.non_edges(topology):
            self.network.partition([[self.keys[one]], [self.keys[other]]])

    def heal(self) -> None:
        self.network.cut.clear()

    def every(self, seconds: float, action: Callable[[], object]) -> None:
        """Call `action` from now on, as a game's frame loop would."""

        def repeat() -> None:
            action()
            self.network.at(self.now_ns + max(1, int(seconds * SECOND_NS)), repeat)

        self.network.at(self.now_ns, repeat)

    def run_for(self, seconds: float) -> None:
        self.network.run(self.now_ns + int(seconds * SECOND_NS))

    def run_until(
        self,
        until: Callable[[], object] | None = None,
        *,
        tick: int | None = None,
        timeout_s: float | None = None,
    ) -> None:
        """Run until every running node has `tick`, and `until` is true. The timeout is in simulated time."""

        def is_done() -> bool:
            has_tick = tick is None or (
                bool(self.running) and all(player.tick >= tick for player in self.running)
            )
            return has_tick and (until is None or bool(until()))

        if timeout_s is None:
            timeout_s = 30 + (tick or 0) / (self.terms.settings.tick_rate or 1)
        if not self.network.run(self.now_ns + int(timeout_s * SECOND_NS), is_done):
            ticks = {index: player.tick for index, player in self.players.items()}
            raise TimeoutError(
                f"not done after {timeout_s:g} simulated seconds; the newest ticks are {ticks}"
            )

    def assert_agreed(self) -> None:
        """Check the nodes that run or have ended. A killed one may have been ahead of a handover."""
        assert_agreed(
            player for index, player in self.players.items() if self.hosts[index].is_alive or player.ended
        )
