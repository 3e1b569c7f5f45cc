"""Which events the next one names: as a rule, the newest of each honest member that has news.

What rides on a witness is final after two steps, and anything else takes three. So a member that gains
nothing from the next round names only the witnesses of this one. Its event then stays in the round, and
what it says next rides on a witness. That happens once in a round at most, so rounds always go on.
"""

from collections.abc import Collection
from operator import attrgetter

from meshnode.dag.event import Event
from meshnode.dag.graph import Graph
from meshnode.gossip.pace import Pace


class Parents:
    def __init__(self, graph: Graph, pace: Pace, me: int) -> None:
        self._graph = graph
        self._pace = pace
        self._me = me
        self._needed_round = 0  # its fame will make every payload so far final

    def note_payload(self, event: Event) -> None:
        if event.round >= self._needed_round:
            self._needed_round = event.round + (not event.is_witness)

    def choose(self, witnesses: Collection[Event], *, has_payload: bool) -> list[Event]:
        """`witnesses` are those of the round of this member's last event."""
        chains, forks, me = self._graph.chains, self._graph.forks, self._me
        wanted, self._pace.passed_over = self._pace.news | 1 << me, 0
        if len(witnesses) == len(chains) and not forks and self._should_stay(chains[me][-1], has_payload):
            self._pace.passed_over = self._pace.news
            others = [witness for witness in witnesses if witness.creator != me]
            chosen = sorted([*others, chains[me][-1]], key=attrgetter("creator"))
        else:
            chosen = [
                chain[-1]
                for member, chain in enumerate(chains)
                if wanted >> member & 1 and chain and member not in forks
            ]
        # Every member pays for each parent, and one that another already names adds no ancestor.
        named = {parent for event in chosen for parent in event.parents}
        return [event for event in chosen if event not in named or event.creator == me]

    def _should_stay(self, last: Event, has_payload: bool) -> bool:
        if last.ballot.bit_count() == len(self._graph.chains):
            return False
        return self._pace.is_window_full or (not has_payload and self._needed_round <= last.round)
