"""What one member signs in one epoch, and so which of its ledger's records the game may have.

It signs the chain at intervals, and the epoch's end. Once it has signed a handover it is frozen: its
ledger runs on, so that it can follow newer proposals, but the records are held back.
"""

from collections import deque

from meshnode.gossip.mail import encode_part
from meshnode.session.epoch import Epoch, Surroundings
from meshnode.session.frames import Vote
from meshnode.session.handover import Handover
from meshnode.session.journal import Journal
from meshnode.session.votes import Tally
from meshnode.ticks.records import MessagesRecord, Record
from meshnode.ticks.state import encode_state, state_hash
from meshnode.ticks.stream import Tick
from meshnode.trust.checkpoint import Checkpoint, Closing, Statement
from meshnode.trust.terms import Roster
from meshnode.units import MS_NS

CHECKPOINT_NS = 250 * MS_NS
CHECKPOINT_NS_PER_MEMBER = 30 * MS_NS  # each member checks every other's signature
CHECKPOINT_BYTES = 4 << 20
IDLE_CHECKPOINT_NS = 2000 * MS_NS  # in case the votes on the last records were lost


class Signer:
    def __init__(
        self, around: Surroundings, epoch: Epoch, journal: Journal, handover: Handover, tally: Tally
    ) -> None:
        self.end_vote: Vote | None = None
        self.end_state = b""
        self._around = around
        self._epoch = epoch
        self._journal = journal
        self._handover = handover
        self._tally = tally
        self._held: deque[Record] = deque()  # the ledger's newest records
        self._states: dict[bytes, bytes] = {}  # by hash: each state that this member proposed to carry over
        self._interval_ns = max(CHECKPOINT_NS, CHECKPOINT_NS_PER_MEMBER * len(epoch.roster))
        self._marked_ns = epoch.ledger.state.time_ns
        self._marked_position = epoch.ledger.state.position - len(epoch.ledger.records)
        self._unmarked_bytes = 0

    def release(self) -> list[Tick]:
        """Give the game the ledger's new records, unless frozen. Returns the ticks among them."""
        records = self._epoch.ledger.records
        for record in records:
            if type(record) is MessagesRecord:
                self._unmarked_bytes += len(record.packed)
        self._held += records
        records.clear()
        if self._handover.signed:
            return []
        ticks = [tick for record in self._undelivered() if (tick := self._journal.deliver(record))]
        self._held.clear()
        return ticks

    def sign_round(self) -> Vote | None:
        """Sign if this round ends the epoch or is due a checkpoint. All members pick the same rounds."""
        state, roster = self._epoch.ledger.state, self._epoch.next_roster
        since_ns = state.time_ns - self._marked_ns
        wait_ns = self._interval_ns if state.position > self._marked_position else IDLE_CHECKPOINT_NS
        if roster is None and since_ns < wait_ns and self._unmarked_bytes < CHECKPOINT_BYTES:
            return None
        self._marked_ns, self._marked_position, self._unmarked_bytes = state.time_ns, state.position, 0
        statement = None if self._handover.signed else self._statement(roster, handover=False)
        if statement is None:
            return None
        digest = statement.digest
        vote = Vote(digest, self._around.identity.sign(digest), closes=roster is not None)
        self._tally.open(statement, digest)
        self._tally.keep(self._around.identity.public, vote)
        if statement.closing is not None:
            self._handover.promised.append(statement.closing.roster)
            self._handover.end = statement
            self.end_vote, self.end_state = vote, self._states[statement.closing.state_hash]
        self.send(vote)
        return vote

    def send(self, vote: Vote) -> None:
        mail, part = self._around.mail, encode_part(vote)
        for peer in self._epoch.gossip.members:
            (mail.send if vote.closes else mail.send_with_next)(peer, part)

    def draft(self, roster: Roster) -> Statement | None:
        """The handover that would give this member's stream to `roster`."""
        return self._statement(roster, handover=True)

    def close(self, checkpoint: Checkpoint) -> None:
        """Follow a verified closing, if this member has its records and its state."""
        statement, journal = checkpoint.statement, self._journal
        state = self._states.get(statement.closing.state_hash) if statement.closing else None
        records = list(self._undelivered())[: statement.position - journal.position]
        if state is not None and journal.point_after(records).hash == statement.hash:
            for record in records:
                journal.deliver(record)
            journal.record_checkpoint(checkpoint, state)

    def _undelivered(self) -> deque[Record]:
        """Catching up may have given the game some of the held records already."""
        while self._held and self._epoch.ledger.state.position - len(self._held) < self._journal.position:
            self._held.popleft()
        return self._held

    def _statement(self, roster: Roster | None, *, handover: bool) -> Statement | None:
        state, point = self._epoch.ledger.state, self._journal.point_after(self._undelivered())
        if point.position != state.position:
            return None
        closing = None
        if roster is not None:
            encoded = encode_state(state)
            closing = Closing(roster, state_hash(encoded), handover)
            self._states[closing.state_hash] = encoded
        return self._journal.history.statement(
            point.position, point.ticks, point.hash, closing, state.snapshot
        )
