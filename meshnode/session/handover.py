"""Ends a stalled epoch: those who are left agree on where the stream stands, and become the next roster.

Stalled members keep gossiping, so those who hear each other come to the same final stream. Each floods
a `Proposal`. When all the proposed signers propose the same statement, each signs it and is *frozen*:
in this epoch it creates no event, delivers nothing, and signs only handovers.

At most one side goes on, because of two rules:
- The signers are enough that the rest are no supermajority (`may_hand_over`).
- Whoever has signed a closing of this epoch signs a handover only if the roster that the closing
  names is stranded without its signers. So if that closing was completed elsewhere, it goes nowhere.
  With a relay, which countersigns only one handover, this is needed only after the ordinary end.
"""

from collections.abc import Callable

import msgspec

from meshnode.buckets import Buckets
from meshnode.gossip.mail import encode_part
from meshnode.session.epoch import Surroundings
from meshnode.session.frames import Proposal, Vote
from meshnode.trust.checkpoint import Checkpoint, RosterHistory, Statement, may_hand_over
from meshnode.trust.identity import recover, tagged_hash
from meshnode.trust.notary import Petition, Ruling
from meshnode.trust.terms import Member, Roster, max_faulty, supermajority
from meshnode.units import MS_NS

REPEAT_NS = 150 * MS_NS
FRESH_NS = 1000 * MS_NS
PROPOSALS_PER_SECOND = 1000  # from one peer


def _digest(proposal: Proposal) -> bytes:
    return tagged_hash("proposal", encode_part(msgspec.structs.replace(proposal, signature=b"")))


class Handover:
    """One member's part in the handover of one epoch."""

    def __init__(self, around: Surroundings, history: RosterHistory) -> None:
        self.signed: Statement | None = None  # the newest; from the first on, this member is frozen
        self.promised: list[Roster] = []  # the next rosters of the closings that it has signed
        self.end: Statement | None = None  # the ordinary end, if it has signed that
        self.shunned: set[int] = set()  # the seats of known forkers
        self.ruling: Checkpoint | None = None  # the closing that the relay lets stand
        self._around = around
        self._history = history
        self._roster = history.roster
        self._relay = around.terms.settings.relay_key
        self._where = tagged_hash("handover", history.lineage, history.epoch.to_bytes(8, "little"))
        self._heard: dict[Member, tuple[Proposal, int]] = {}
        self._rates = Buckets(PROPOSALS_PER_SECOND, 200)
        self._identities = {member.identity for member in history.roster}
        self._own: Proposal | None = None
        self._sent_ns = 0
        self._petitioned: tuple[Checkpoint | None, int] | None = None
        self._relay_reaches: tuple[set[bytes], int] | None = None
        self._rival: Checkpoint | None = None

    @property
    def is_called(self) -> bool:
        """Whether any steady member has asked for a handover of this epoch."""
        return any(member in self._roster for member in self._heard)

    def hear(self, source: bytes, proposal: Proposal, now_ns: int) -> bool:
        """Take and pass on a proposal. True if it is news."""
        member, known = proposal.member, self._heard.get(proposal.member)
        if proposal.where != self._where or member.identity == self._around.identity.public:
            return False
        if (known and known[0].counter >= proposal.counter) or source not in self._identities:
            return False
        if not any((each.seat, each.identity) == (member.seat, member.identity) for each in self._roster):
            return False
        if (
            not self._rates.take(source, now_ns)
            or recover(_digest(proposal), proposal.signature) != member.identity
        ):
            return False
        if member not in self._roster:  # keep one restarted process per seat
            for other in [m for m in self._heard if m.seat == member.seat and m not in self._roster]:
                del self._heard[other]
        self._heard[member] = (proposal, now_ns)
        self._flood(proposal, skip={source, member.identity})
        return True

    def hear_relay(self, frame: bytes, now_ns: int) -> None:
        ruling = msgspec.msgpack.decode(frame, type=Ruling)
        self._relay_reaches = (set(ruling.reachable), now_ns)
        self.ruling = ruling.closing or self.ruling

    def present(self, now_ns: int) -> dict[int, Proposal]:
        """The other seats that are waiting for a handover. Of two processes, the one heard last counts."""
        heard = sorted(self._heard.values(), key=lambda entry: entry[1])
        fresh = [proposal for proposal, at_ns in heard if now_ns - at_ns < FRESH_NS]
        return {each.member.seat: each for each in fresh if each.member.seat not in self.shunned}

    def step(
        self, now_ns: int, draft: Callable[[Roster], Statement | None] | None, *, overdue: bool
    ) -> Checkpoint | None:
        """Move on while stalled, and return the handover once it is complete.

        `draft` gives the statement that would hand this node's stream to a roster. A restarted node has
        none. `overdue` says that the missing have had their drop timeout.
        """
        around, present = self._around, self.present(now_ns)
        entry = around.own_entry(self._roster)
        assert entry is not None
        me = Member(entry.seat, entry.identity, around.event_key.public)
        signers = tuple(
            sorted([me, *(each.member for each in present.values())], key=lambda member: member.seat)
        )
        statement = None
        if self._may_propose(signers, present, now_ns, overdue=overdue):
            statement = draft(signers) if draft else self._second(signers, present)
        if statement and statement != self.signed and all(p.statement == statement for p in present.values()):
            self.signed = statement
            if not self._relay:
                self.promised.append(signers)
        self._propose(me, statement or self.end, now_ns)
        if draft is None and not (statement or self.signed or self._relay):
            self._complete_the_end(present)
        complete = self._assemble()
        if not self._relay:
            return complete
        self._petition(self._rival or complete, now_ns)
        return None

    def may_follow(self, closing: Checkpoint, source: bytes) -> bool:
        """Whether this member may take up a closing. Not if what it signed could still be completed."""
        signed, statement = self.signed, closing.statement
        if signed is None or signed.closing is None or statement == signed:
            return True
        if self._relay:
            self._rival = closing
            return statement.is_handover or (self.ruling is not None and self.ruling.statement == statement)
        assert statement.closing is not None
        if statement.is_handover and self._around.own_entry(statement.closing.roster) is None:
            return True
        return any(member.identity == source for member in signed.closing.roster)  # a fellow signer has

    def _may_propose(
        self, signers: Roster, present: dict[int, Proposal], now_ns: int, *, overdue: bool
    ) -> bool:
        frozen = {each.member for each in present.values() if each.frozen}
        if self.signed:
            frozen.update(member for member in signers if member.identity == self._around.identity.public)
        if len(set(signers).intersection(self._roster) - frozen) >= supermajority(len(self._roster)):
            return False  # the graph itself can go on
        if len(signers) < len(self._roster) and not overdue:
            return False
        if self._relay:
            reaches, at_ns = self._relay_reaches or (set(), now_ns - FRESH_NS)
            if now_ns - at_ns >= FRESH_NS or not reaches <= {member.identity for member in signers}:
                return False
        if not may_hand_over(self._roster, signers, with_relay=bool(self._relay)):
            return False
        return all(self._is_stranded(roster, signers) for roster in self.promised)

    def _is_stranded(self, roster: Roster, signers: Roster) -> bool:
        """Whether those of `roster` who are not `signers` can neither go on nor hand over."""
        if may_hand_over(roster, signers, with_relay=bool(self._relay)):
            return True
        rest = len(set(roster).difference(signers)) + max_faulty(len(self._roster))  # a liar is on both sides
        return len(roster) > 3 and rest < supermajority(len(roster))

    def _second(self, signers: Roster, present: dict[int, Proposal]) -> Statement | None:
        """A restarted node knows nothing past the last checkpoint, so it backs what the others propose."""
        for each in present.values():
            statement = each.statement
            if each.member in self._roster and statement and statement.closing and statement.is_handover:
                is_ours = self._is_of_this_epoch(statement) and statement.closing.roster == signers
                return statement if is_ours else None
        return None

    def _complete_the_end(self, present: dict[int, Proposal]) -> None:
        """Sign, as a restarted node, an ordinary end that every other member has signed.

        None of them is frozen, so no handover that this node's last process signed can be complete.
        """
        ends = [
            each.statement for each in present.values() if each.member in self._roster and not each.frozen
        ]
        end = ends[0] if len(ends) == len(self._roster) - 1 and len(set(ends)) == 1 else None
        if end and end.closing and not end.is_handover and self._is_of_this_epoch(end):
            if end.closing.roster not in self.promised:
                self.promised.append(end.closing.roster)
            self._flood(Vote(end.digest, self._around.identity.sign(end.digest), closes=True), skip=set())

    def _is_of_this_epoch(self, statement: Statement) -> bool:
        return statement == self._history.statement(
            statement.position, statement.ticks, statement.hash, statement.closing, statement.snapshot
        )

    def _propose(self, me: Member, statement: Statement | None, now_ns: int) -> None:
        identity, own = self._around.identity, self._own
        is_signed = statement is not None and statement == self.signed
        if (
            own
            and (own.statement, bool(own.vote)) == (statement, is_signed)
            and now_ns - self._sent_ns < REPEAT_NS
        ):
            return
        vote = identity.sign(statement.digest) if statement and is_signed else b""
        own = Proposal(
            self._where, me, own.counter + 1 if own else 0, self.signed is not None, statement, vote, b""
        )
        own.signature = identity.sign(_digest(own))
        self._own, self._sent_ns = own, now_ns
        self._flood(own, skip=set())

    def _assemble(self) -> Checkpoint | None:
        signed = self.signed
        if signed is None or signed.closing is None:
            return None
        signatures = []
        for member in signed.closing.roster:
            if member.identity == self._around.identity.public:
                signatures.append(self._around.identity.sign(signed.digest))
            elif (
                member in self._heard
                and recover(signed.digest, self._heard[member][0].vote) == member.identity
            ):
                signatures.append(self._heard[member][0].vote)
            else:
                return None
        return Checkpoint(signed, tuple(signatures))

    def _petition(self, checkpoint: Checkpoint | None, now_ns: int) -> None:
        if (
            self._petitioned is None
            or self._petitioned[0] != checkpoint
            or now_ns - self._petitioned[1] >= REPEAT_NS
        ):
            self._petitioned = (checkpoint, now_ns)
            petition = Petition(self._history.session, self._history.lineage, self._roster, checkpoint)
            self._around.outgoing.append((self._relay, encode_part(petition)))

    def _flood(self, said: Proposal | Vote, skip: set[bytes]) -> None:
        part = encode_part(said)
        for member in self._roster:
            if member.identity != self._around.identity.public and member.identity not in skip:
                self._around.mail.send(member.identity, part)
