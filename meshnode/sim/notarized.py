"""A simulated match whose handovers a relay countersigns. This relay carries no packets."""

from typing import Any

import msgspec

from meshnode.sim.match import Match
from meshnode.trust.identity import Identity
from meshnode.trust.notary import Notary
from meshnode.trust.terms import Terms


class _NotaryHost:
    def __init__(self, match: Match, identity: Identity) -> None:
        self.outgoing: list[tuple[bytes, bytes]] = []
        self._match = match
        self._identity = identity
        self._stored = b""

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> None:
        network, own = self._match.network, self._identity.public
        reachable = [key for key, hosts in network.hosts.items() if hosts and (own, key) not in network.cut]
        notary = Notary(self._identity, self._stored)  # as if it restarted before every petition
        if reply := notary.answer(peer, frame, reachable):
            self._stored = notary.stored
            self.outgoing.append((peer, reply))

    def poll(self, now_ns: int) -> int:
        return now_ns + 10**12


class NotarizedMatch(Match):
    def make_terms(self, settings: dict[str, Any], founders: int, seats: int) -> Terms:
        relay = Identity(self.random.randbytes(32))
        self.relay_key = relay.public
        self.network.add(relay.public, _NotaryHost(self, relay))
        terms = super().make_terms(settings, founders, seats)
        return Terms(msgspec.structs.replace(terms.settings, relay_key=relay.public), terms.seats, founders)

    def partition(self, *sides: Any) -> None:
        """The relay stays with one side, or with both."""
        super().partition(*sides)
        first = {self.keys[index] for index in sides[0]}
        lost = self.random.choice([first, set(self.keys) - first, set()])
        self.network.partition([[self.relay_key], lost])
