"""Divide rounds: which round each event is in, which events are witnesses, and what their ballots hold.

Nothing here walks the graph. Each witness of a round has a row of n + 1 bits in a Python integer:

    bit m (below n)   member m created an ancestor of this event that sees the witness
    bit n, its flag   the witness is an ancestor of this event

Both facts only grow along the graph, so an event's `sight` is the OR of its parents' and its own part.
It strongly sees a witness when a supermajority of that row's low bits are set. `prior_sight` is the
same for the round before. A set of witnesses, such as a ballot, is an integer of their flags.
"""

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

    def among(self, flags: int) -> list[Event]:
        return [witness for flag, witness in self.witnesses.items() if flag & flags]

    def visible(self, forkers: int) -> int:
        """An event sees no witness of a member whose fork is among its ancestors."""
        return sum(flag for flag, witness in self.witnesses.items() if not forkers >> witness.creator & 1)

    def ballot(self, sight: int, inherited: int) -> int:
        """Each member's first witness to reach a self-chain; the lowest hash if several came at once."""
        if not self.has_forks:
            return sight & self.flags
        ballot, filled = inherited, {witness.creator for witness in self.among(inherited)}
        for flag, witness in sorted(self.witnesses.items(), key=lambda entry: entry[1].hash):
            if flag & sight and witness.creator not in filled:
                filled.add(witness.creator)
                ballot |= flag
        return ballot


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
            forkers, this = self._forks.forkers_below(event), self.rounds[number]
            shift = self.members - event.creator
            sight |= (sight & (this.visible(forkers) if forkers else this.flags)) >> shift
            if self._sees_supermajority(this, sight):
                number, sight, prior = number + 1, 0, sight
            elif number:
                last = self.rounds[number - 1]
                prior |= (prior & (last.visible(forkers) if forkers else last.flags)) >> shift
        event.round, event.sight, event.prior_sight, event.depth = number, sight, prior, depth + 1
        event.is_witness = event.self_parent is None or number > event.self_parent.round

    def add(self, event: Event) -> None:
        """Record a placed and signed event, and fill in its ballots."""
        number, before, member = event.round, event.self_parent, 1 << event.creator
        if number == len(self.rounds):
            self.rounds.append(Round())
        this, forkers = self.rounds[number], self._forks.add(event)
        if before is not None and not event.is_witness:
            event.ballot = this.ballot(event.sight, before.ballot)
            return
        row = len(this.witnesses) * (self.members + 1)
        flag = 1 << row + self.members
        this.witnesses[flag] = event
        this.flags |= flag
        if this.creators & member:
            this.has_forks = True
        this.creators |= member
        event.sight |= flag | (member & ~forkers) << row
        event.ballot = this.ballot(event.sight, 0)
        if number:
            inherited = before.ballot if before is not None and before.round == number - 1 else 0
            event.prior_ballot = self.rounds[number - 1].ballot(event.prior_sight, inherited)

    def strongly_seen(self, this: Round, sight: int) -> int:
        """The witnesses that are strongly seen, given a sight of their round.

        All rows are counted at once. Taking one from a row that has its flag set clears its lowest bit,
        and that is the flag only if the row is otherwise empty.
        """
        flags = this.flags
        ones = flags >> self.members
        unseen = (flags - ones) & ~sight
        for _ in range(self.members - self.supermajority):  # so many members need not see a witness
            unseen &= (unseen | flags) - ones
        return flags & ~((unseen | flags) - ones)

    def _sees_supermajority(self, this: Round, sight: int) -> bool:
        needed = self.supermajority
        if sight.bit_count() < needed * (needed + 1):  # too few bits for enough full rows and their flags
            return False
        seen = self.strongly_seen(this, sight)
        if this.has_forks:
            return len({witness.creator for witness in this.among(seen)}) >= needed
        return seen.bit_count() >= needed
