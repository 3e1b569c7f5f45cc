"""The voting engine of one epoch: events in, parents first; final rounds out, in order.

The paper's three functions are `rounds`, `fame` and `order`. Each event is looked at once, on arrival.
What comes out depends on the graph alone, never on the order in which its events came.
"""

from meshnode.dag.event import COMMITMENT_BYTES, REVEAL_BYTES, Event, commitment_to
from meshnode.voting.fame import Fame
from meshnode.voting.order import FinalRound, finalize
from meshnode.voting.rounds import Rounds


class Hashgraph:
    def __init__(self, members: int, *, time_ns: int = 0, beacon: bytes = b"", early: bool = True) -> None:
        self.rounds = Rounds(members)
        self.fame = Fame(self.rounds, early=early)
        self.place = self.rounds.place
        self._next_round = 0
        self._time_ns = time_ns
        self._beacon = beacon

    def keeps_pledge(self, event: Event) -> bool:
        """Whether a placed event reveals and commits as it must.

        A witness opens its creator's last commitment and makes the next. Other events do neither.
        """
        if not event.is_witness:
            return not event.reveal and not event.commitment
        if len(event.commitment) != COMMITMENT_BYTES:
            return False
        if event.self_parent is None:
            return not event.reveal
        return len(event.reveal) == REVEAL_BYTES and commitment_to(event.reveal) == event.self_parent.pledge

    def add(self, event: Event) -> None:
        """Count a placed, signed event."""
        before = event.self_parent
        event.pledge = event.commitment if before is None or event.is_witness else before.pledge
        self.rounds.add(event)
        self.fame.add(event)

    def has_final(self) -> bool:
        return self._next_round < self.fame.first_undecided

    def next_final(self) -> FinalRound | None:
        """Hand on the next round, if it is decided. A later one that was decided first waits its turn."""
        if not self.has_final():
            return None
        number = self._next_round
        self._next_round += 1
        famous = self.rounds.rounds[number].among(self.fame.elections[number].famous)
        final = finalize(number, famous, self.rounds.members, self._time_ns, self._beacon)
        self._time_ns, self._beacon = final.time_ns, final.beacon
        return final
