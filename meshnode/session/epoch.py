"""One epoch as a member runs it: one roster, one graph. Joins gossip to voting, and voting to the ledger."""

from collections.abc import Callable
from dataclasses import dataclass, field

from meshnode.dag.event import REVEAL_BYTES, Event, EventKey, commitment_to
from meshnode.dag.signatures import SignatureCheck, is_signed_by
from meshnode.gossip.mail import Mail
from meshnode.gossip.routes import Routes
from meshnode.gossip.spreader import Spreader
from meshnode.session.membership import Membership
from meshnode.session.peers import Peers, SessionClock
from meshnode.session.quota import UNCOUNTED_BYTES, RoundQuota
from meshnode.ticks.items import Batch, Input, decode_batch
from meshnode.ticks.ledger import Ledger
from meshnode.ticks.rules import InputRules
from meshnode.ticks.state import LedgerState
from meshnode.trust.identity import Identity, tagged_hash
from meshnode.trust.terms import Member, Roster, Terms
from meshnode.units import MS_NS, NEVER_NS
from meshnode.voting.hashgraph import Hashgraph


@dataclass
class Surroundings:
    """What stays the same for one node process, from epoch to epoch."""

    terms: Terms
    rules: InputRules
    identity: Identity
    event_key: EventKey
    entropy: Callable[[int], bytes]
    make_epoch: Callable[..., "Epoch"]  # the simulator's cheats bring their own
    early_decision: bool = True
    check_signature: SignatureCheck = is_signed_by
    mail: Mail = field(default_factory=Mail)
    routes: Routes = field(default_factory=Routes)
    peers: Peers = field(default_factory=Peers)
    clock: SessionClock = field(default_factory=SessionClock)
    outgoing: list[tuple[bytes, bytes]] = field(default_factory=list)

    @property
    def keepalive_ns(self) -> int:
        """A member with nothing to say makes an event this often. That is how it is known to be alive."""
        return min(400, self.terms.settings.drop_timeout_ms // 5) * MS_NS

    def own_entry(self, roster: Roster) -> Member | None:
        """This identity's entry in a roster, whichever process it names."""
        return next((member for member in roster if member.identity == self.identity.public), None)

    def is_in(self, roster: Roster) -> bool:
        entry = self.own_entry(roster)
        return entry is not None and entry.event_key == self.event_key.public


class Epoch:
    def __init__(
        self,
        around: Surroundings,
        session: bytes,
        number: int,
        anchor: bytes,
        roster: Roster,
        state: LedgerState,
        on_event: Callable[[int, Event], None],
    ) -> None:
        """`anchor` is the digest of the closing before. `on_event` gets each peer's new event, by seat."""
        self.number = number
        self.anchor = anchor
        self.id = tagged_hash("epoch", session, anchor)
        self.roster = roster
        self.me = [member.identity for member in roster].index(around.identity.public)
        self.seat = roster[self.me].seat
        self.ledger = Ledger(around.terms.settings, around.rules, state, roster)
        self.membership = Membership(around.terms, session, number, roster, state)
        self.hashgraph = Hashgraph(
            len(roster), time_ns=state.time_ns, beacon=state.beacon, early=around.early_decision
        )
        self.gossip = Spreader(
            number,
            self.id,
            roster,
            self.me,
            accept=self._accept,
            check=around.check_signature,
            rtt_ns=around.peers.rtt_ns,
            mail=around.mail,
            routes=around.routes,
            keepalive_ns=around.keepalive_ns,
        )
        self.next_roster: Roster | None = None  # set by the round that ends the epoch
        self._around = around
        self._on_event = on_event
        self._secret = b""
        self._quota = RoundQuota(around.terms.settings.window_kib)
        self.needs_rounds_at_ns = self._needs_rounds_at_ns()  # even if nobody sends anything
        self.review_pace()

    def review_pace(self) -> None:
        peers, others = self._around.peers, self.gossip.members
        self.gossip.pace.set_round_trips(peers.typical_rtt_ns(others), peers.quorum_rtt_ns(others))

    def is_pending(self, time_ns: int) -> bool:
        """Whether something waits for more rounds."""
        return self.gossip.unfinal_payloads > 0 or time_ns >= self.needs_rounds_at_ns

    def is_waiting(self) -> bool:
        """Whether the events since the last turn have neither decided a round nor completed a step."""
        return not self.hashgraph.has_final() and self.gossip.pace.is_waiting()

    def draft(self, payload: bytes, time_ns: int) -> Event:
        chain = self.gossip.graph.chains[self.me]
        last = chain[-1] if chain else None
        witnesses = self.hashgraph.rounds.rounds[last.round].witnesses if last else {}
        parents = self.gossip.parents.choose(witnesses.values(), has_payload=bool(payload))
        return Event(self.me, last, parents, time_ns - time_ns % 1000, payload)  # whole microseconds travel

    def create(self, payload: bytes, time_ns: int, now_ns: int) -> None:
        event = self.draft(payload, time_ns)
        self.hashgraph.place(event)
        if event.is_witness:
            event.reveal, self._secret = self._secret, self._around.entropy(REVEAL_BYTES)
            event.commitment = commitment_to(self._secret)
        self._around.event_key.sign(event, self.id)
        self.hashgraph.add(event)
        self.gossip.publish(event, now_ns, pending=self.is_pending(time_ns))

    def run_round(self) -> bool:
        """Put the next decided round through the ledger. False if there is none, or the epoch has ended."""
        final = self.hashgraph.next_final() if self.next_roster is None else None
        if final is None:
            return False
        batches, payload_bytes = self._read(final.events)
        if all(type(item) is Input for _, batch in batches.values() for item in batch.items):
            for seat, batch in batches.values():  # players' inputs are simultaneous, so any order will do
                self.ledger.apply(seat, batch, final.start_ns)
        else:
            for event, time_ns in zip(final.fair_order(), final.times_ns(), strict=True):
                if event in batches:
                    seat, batch = batches[event]
                    for item in self.ledger.apply(seat, batch, time_ns):
                        self.membership.apply(seat, item)
        self.gossip.note_final(final.events)
        self.ledger.end_round(final.time_ns, final.beacon, final.revealers)
        self.next_roster = self.membership.end_round(len(final.events), payload_bytes)
        self.needs_rounds_at_ns = self._needs_rounds_at_ns()
        return True

    def _read(self, events: list[Event]) -> tuple[dict[Event, tuple[int, Batch]], int]:
        """The seat and batch of each event that has a payload, and the size of those payloads."""
        batches, size_bytes = {}, 0
        self._quota.renew()
        for event in events:
            if payload := event.payload:
                size_bytes += len(payload)
                seat, is_counted = self.roster[event.creator].seat, size_bytes > UNCOUNTED_BYTES
                batch = self._quota.read(seat, payload) if is_counted else decode_batch(payload)
                batches[event] = seat, batch
        return batches, size_bytes

    def _needs_rounds_at_ns(self) -> int:
        ticks, joins = self.ledger.needs_rounds_at_ns(), self.membership.needs_rounds_at_ns()
        return min(NEVER_NS if ticks is None else ticks, NEVER_NS if joins is None else joins)

    def _accept(self, event: Event) -> bool:
        self.hashgraph.place(event)
        if not self.hashgraph.keeps_pledge(event):
            return False
        self.hashgraph.add(event)
        self._on_event(self.roster[event.creator].seat, event)
        return True
