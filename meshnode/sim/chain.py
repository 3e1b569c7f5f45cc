"""A simulated match on the relay's signed chain, and its fault schedules."""

from collections.abc import Callable, Collection
from dataclasses import replace
from random import Random
from typing import Any

import msgspec

from meshnode.inputs import rules_for
from meshnode.relayfallback.chain.audit import audit
from meshnode.relayfallback.chain.client import ChainClient
from meshnode.relayfallback.chain.sequencer import Sequencer
from meshnode.relayfallback.chain.store import ChainStore
from meshnode.session.engine import Engine
from meshnode.sim.audit import Violation
from meshnode.sim.match import Match
from meshnode.sim.trial import Trial
from meshnode.ticks.notices import GameEvent
from meshnode.ticks.stream import Final
from meshnode.trust.checkpoint import Charter
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms


class ChainMatch(Match):
    """A `Match` in which each node's only link is to the relay."""

    def __init__(self, players: int, *, seed: int = 0, **options: Any) -> None:
        self.relay_identity = Identity(Random(f"relay {seed}").randbytes(32))
        self.store = ChainStore(":memory:")
        super().__init__(players, seed=seed, **options)
        self._start_relay()

    def make_terms(self, settings: dict[str, Any], founders: int, seats: int) -> Terms:
        return super().make_terms({**settings, "relay_key": self.relay_identity.public}, founders, seats)

    def make_engine(self, index: int, entropy: Callable[[int], bytes], *, spectate: bool) -> Engine:
        rules = rules_for(self.terms.settings.schema)
        return ChainClient(self.terms, self.identities[index], rules, spectate=spectate, entropy=entropy)

    def kill_relay(self) -> None:
        self.network.remove(self.relay_host)

    def restart_relay(self, **options: Any) -> None:
        """A new process on the same store. `options` go to its `Sequencer`."""
        self.kill_relay()
        self._start_relay(**options)

    def set_link(self, one: int, other: int | None = None, *, both_ways: bool = True, **changes: Any) -> None:
        """Change fields of `Link` from node `one` to the relay, which is its way to any `other`."""
        links, own, relay = self.network.links, self.keys[one], self.relay_identity.public
        for pair in [(own, relay), (relay, own)][: 1 + both_ways]:
            links[pair] = replace(links.get(pair, self.network.default_link), **changes)

    def partition(self, *sides: Collection[int]) -> None:
        """Cut the first side off from the relay."""
        self.network.partition([[self.keys[index] for index in sides[0]], [self.relay_identity.public]])

    def audit(self) -> list[GameEvent]:
        """The events of the relay's stored log, with every signature checked. Raises TrustError."""
        if self.log.charter is None:
            return []
        charter = msgspec.msgpack.decode(self.log.charter, type=Charter)
        return list(audit(charter, self.log.read(), rules_for(self.terms.settings.schema)))

    def _start_relay(self, **options: Any) -> None:
        self.log = self.store.log("match")
        self.relay = Sequencer(
            self.terms, self.relay_identity, self.log, entropy=self.random.randbytes, **options
        )
        self.relay_host = self.network.add(self.relay_identity.public, self.relay, self.store.commit)
        self.relay_host.offset_ns = self.random.getrandbits(45)


class ChainTrial(Trial):
    """On the chain no process, dropped or not, is ever given a record that the relay's log lacks."""

    match: ChainMatch

    def make_match(self) -> Match:
        players, options = self.random.choice([1, 2, 2, 2, 3, 3, 4, 4, 5, 7]), self.options()
        self.note(f"ChainMatch({players}, {options})")
        self.tally[f"{players} players"] += 1
        return ChainMatch(players, seed=self.seed, **options)

    def faults(self) -> list[Callable[[], object]]:
        return [*super().faults(), self.crash_relay, self.crash_relay, self.crash_relay]

    def run(self) -> None:
        super().run()
        logged = [event.record for event in self.match.audit() if isinstance(event, Final)]
        for transcript in self.transcripts.values():
            ended = transcript.player.ended
            if ended is not None and ended.reason != "left" and not self.is_lost():
                raise Violation(f"{transcript.name} ended: {ended.reason}")
            if transcript.records != logged[: len(transcript.records)]:
                raise Violation(f"{transcript.name} was given a record that is not in the relay's log")

    def crash_relay(self) -> None:
        self.note("the relay crashes")
        self.tally["relay crashes"] += 1
        self.match.kill_relay()
        self.later(self.random.choice([0.01, 0.3, 1.5, 9]), self._start_relay)

    def calm(self) -> None:
        super().calm()
        self._start_relay()

    def is_lost(self) -> bool:
        return not self.match.relay.players

    def _start_relay(self) -> None:
        if not self.match.relay_host.is_alive:
            self.note("the relay starts")
            self.match.restart_relay()
