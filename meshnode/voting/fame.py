"""Decide fame: which witnesses of a round are famous. Two rules run side by side, and always agree.

Elections. A witness of round r + 1 votes its ballot. A later witness votes with the majority of the
witnesses that it strongly sees in the round before its own, and decides if a supermajority agreed.

The early decision. When every member has fixed one and the same ballot, or abstains, that ballot is
the result. Every honest witness of round r + 1 then casts it. A witness of r + 2 hears a supermajority,
of which fewer than half are dishonest, so all of r + 2 votes that way and nothing else can be decided.
It takes every member: with a mere supermajority, a forker can tip the vote the other way.
"""

from collections import Counter

from meshnode.dag.event import Event
from meshnode.voting.rounds import Rounds

COIN_PERIOD = 10


class Election:
    """The fame of one round's witnesses. Sets of witnesses are integers of their flags."""

    __slots__ = ("abstained", "decided", "famous", "fixed", "undecided", "votes")

    def __init__(self) -> None:
        self.decided = False
        self.famous = 0
        self.undecided: int | None = None  # None until a witness two rounds above names the candidates
        self.votes: dict[Event, int] = {}
        self.fixed: dict[int, int] = {}  # ballot -> a bit for each member that fixed it
        self.abstained = 0


class Fame:
    def __init__(self, rounds: Rounds, *, early: bool = True) -> None:
        self.elections: list[Election] = []
        self.first_undecided = 0
        self._rounds = rounds
        self._early = early

    def add(self, event: Event) -> None:
        number = event.round
        if number == len(self.elections):
            self.elections.append(Election())
        if self._early:
            self._note_ballots(event)
        if event.is_witness and number - 1 > self.first_undecided:
            for candidates in range(self.first_undecided, number - 1):
                if not self.elections[candidates].decided:
                    self._vote(event, candidates)
        while self.first_undecided < len(self.elections) and self.elections[self.first_undecided].decided:
            self.first_undecided += 1

    def is_famous(self, number: int, flag: int) -> bool | None:
        election = self.elections[number]
        if not election.decided and (election.undecided is None or election.undecided & flag):
            return None
        return bool(election.famous & flag)

    def _vote(self, voter: Event, number: int) -> None:
        election, rounds = self.elections[number], self._rounds
        if election.undecided is None:
            # A witness that arrives after this is on no ballot that the voter heard, so it is not famous.
            election.undecided = rounds.rounds[number].flags
        distance = voter.round - number
        last = rounds.rounds[voter.round - 1]
        heard = last.among(rounds.strongly_seen(last, voter.prior_sight))
        tally = Counter(each.prior_ballot if distance == 2 else election.votes[each] for each in heard)
        is_coin_round = distance % COIN_PERIOD == 0
        vote = 0
        for flag in rounds.rounds[number].witnesses:
            if not flag & election.undecided:
                continue
            ayes = sum(count for votes, count in tally.items() if votes & flag)
            yes = 2 * ayes >= len(heard)
            if max(ayes, len(heard) - ayes) < rounds.supermajority:
                if is_coin_round:
                    yes = bool(voter.hash[16] & 1)
            elif not is_coin_round:
                election.undecided &= ~flag
                election.famous |= flag * yes
            vote |= flag * yes
        election.votes[voter] = vote
        election.decided = not election.undecided

    def _note_ballots(self, event: Event) -> None:
        number, member = event.round, 1 << event.creator
        if event.ballot.bit_count() == self._rounds.members:
            self._fix(self.elections[number], event.ballot, member)
        if event.is_witness and number > self.first_undecided:
            self._fix(self.elections[number - 1], event.prior_ballot, member)
            came_from = event.self_parent.round if event.self_parent else 0
            if came_from < number - 1:
                self._abstain(member, self.elections[max(came_from, self.first_undecided) : number - 1])

    def _abstain(self, member: int, skipped: list[Election]) -> None:
        for election in skipped:
            election.abstained |= member
            for ballot in election.fixed:
                self._fix(election, ballot, 0)

    def _fix(self, election: Election, ballot: int, member: int) -> None:
        if election.decided:
            return
        backers = election.fixed[ballot] = election.fixed.get(ballot, 0) | member
        if self._is_unanimous(backers | election.abstained):
            election.decided, election.famous = True, ballot

    def _is_unanimous(self, members: int) -> bool:
        return members.bit_count() == self._rounds.members
