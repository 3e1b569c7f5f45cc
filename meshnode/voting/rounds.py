"""Divide rounds: which round each event is in, which events are witnesses, and what their ballots hold.

Nothing here walks the graph. Each witness of a round has a row of n + 1 bits in a Python integer:

    bit m (below n)   member m created an ancestor of this event that sees the witness
    bit n, its flag   the witness is an ancestor of this event

Both facts only grow along the graph, so an event's `sight` is the OR of its parents' and its own part.
It strongly sees a witness when a supermajority of that row's low bits are set. `prior_sight` is the
same for the round before. A set of witnesses, such as a ballot, is an integer of their flags.
"""

from collections.abc import Iterator

from meshnode.dag.event import Event
from meshnode.trust.terms import supermajority
from meshnode.voting.forks import ForkWatch


class Round:
    __slots__ = ("creators", "flags", "has_forks", "witnesses")

    def __init__(self) -> None:
        self.witnesses: dict[int, Event] = {}  # by flag, in the order of their rows
        self.flags = 0
        self.creators = 0
        self.has_forks = False  # some member has two witnesses here

    def among(self, flags: int) -> Iterator[Event]:
        return (witness for flag, witness in self.witnesses.items() if flag & flags)


class Rounds:
    def __init__(self, members: int) -> None:
        self.members = members
        self.supermajority = supermajority(members)
        self.rounds: list[Round] = []
        self._forks = ForkWatch(members)

    def place(self, event: Event) -> None:
        """Work out the event's round and whether it is a witness. It need not be signed yet."""
        number = depth = -1
        sight = prior = 0
        for parent in event.parents:
            if parent.depth > depth:
                depth = parent.depth
            if parent.round == number:
                sight |= parent.sight
                prior |= parent.prior_sight
            elif parent.round > number:
                prior = parent.prior_sight | (sight if parent.round == number + 1 else 0)
                number, sight = parent.round, parent.sight
            elif parent.round == number - 1:
                prior |= parent.sight
        if number < 0:
            number = 0
        else:
            forkers = self._forks.forkers_below(event)
            shift = self.members - event.creator
            sight |= (sight & self._visible(number, forkers)) >> shift
            if self._sees_supermajority(number, sight):
                number, sight, prior = number + 1, 0, sight
            elif number:
                prior |= (prior & self._visible(number - 1, forkers)) >> shift
        event.round, event.sight, event.prior_sight, event.depth = number, sight, prior, depth + 1
        event.is_witness = event.self_parent is None or number > event.self_parent.round

    def add(self, event: Event) -> None:
        """Record a placed and signed event, and fill in its ballots."""
        number, before = event.round, event.self_parent
        if number == len(self.rounds):
            self.rounds.append(Round())
        this = self.rounds[number]
        if before is not None and not event.is_witness:
            event.ballot = self._ballot(this, event.sight, before.ballot)
        else:
            flag = 1 << (len(this.witnesses) * (self.members + 1) + self.members)
            this.witnesses[flag] = event
            this.flags |= flag
            this.has_forks |= bool(this.creators >> event.creator & 1)
            this.creators |= 1 << event.creator
            event.sight |= flag
            if not self._forks.forkers_below(event) >> event.creator & 1:
                event.sight |= flag >> (self.members - event.creator)
            event.ballot = self._ballot(this, event.sight, 0)
            if number:
                inherited = before.ballot if before is not None and before.round == number - 1 else 0
                event.prior_ballot = self._ballot(self.rounds[number - 1], event.prior_sight, inherited)
        self._forks.add(event)

    def strongly_seen(self, number: int, sight: int) -> list[Event]:
        """The witnesses of round `number` that are strongly seen, given a sight of that round."""
        width, row, needed = self.members + 1, (1 << self.members) - 1, self.supermajority
        seen = []
        for witness in self.rounds[number].witnesses.values():
            if (sight & row).bit_count() >= needed:
                seen.append(witness)
            sight >>= width
        return seen

    def _sees_supermajority(self, number: int, sight: int) -> bool:
        needed = self.supermajority
        if sight.bit_count() < needed * (needed + 1):  # too few bits for enough full rows and their flags
            return False
        seen = self.strongly_seen(number, sight)
        return len({witness.creator for witness in seen} if self.rounds[number].has_forks else seen) >= needed

    def _visible(self, number: int, forkers: int) -> int:
        """An event sees no witness of a member whose fork is among its ancestors."""
        this = self.rounds[number]
        if not forkers:
            return this.flags
        return sum(flag for flag, witness in this.witnesses.items() if not forkers >> witness.creator & 1)

    @staticmethod
    def _ballot(this: Round, sight: int, inherited: int) -> int:
        """Each member's first witness to reach this self-chain; the lowest hash if several came at once."""
        if not this.has_forks:
            return sight & this.flags
        ballot, filled = inherited, {witness.creator for witness in this.among(inherited)}
        for flag, witness in sorted(this.witnesses.items(), key=lambda entry: entry[1].hash):
            if flag & sight and witness.creator not in filled:
                filled.add(witness.creator)
                ballot |= flag
        return ballot
