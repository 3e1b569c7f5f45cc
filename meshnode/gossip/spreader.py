"""One epoch's gossip: pushes this member's events, takes in the others', forwards and repairs."""

from collections.abc import Callable

from meshnode.dag.event import Event
from meshnode.dag.graph import Graph
from meshnode.dag.signatures import SignatureCheck
from meshnode.dag.wire import WireEvent, encode_event, epoch_tag, to_wire
from meshnode.gossip.intake import Intake
from meshnode.gossip.mail import PACKET_BYTES, Mail, encode_part
from meshnode.gossip.pace import Pace
from meshnode.gossip.parents import Parents
from meshnode.gossip.parity import Parity, Recovery, mix
from meshnode.gossip.repair import Have, Repair, Want
from meshnode.gossip.routes import Routes
from meshnode.trust.terms import Roster


class Spreader:
    def __init__(
        self,
        epoch_number: int,
        epoch_id: bytes,
        roster: Roster,
        me: int,
        *,
        accept: Callable[[Event], bool],
        check: SignatureCheck,
        rtt_ns: Callable[[bytes], int],
        mail: Mail,
        routes: Routes,
        keepalive_ns: int,
    ) -> None:
        """Members are indexes into `roster`. `accept` gets each verified event, and may refuse it."""
        self.tag = epoch_tag(epoch_number, epoch_id)
        self.graph = Graph(len(roster))
        self.intake = Intake(
            self.graph, epoch_id, [member.event_key for member in roster], self._admit, check
        )
        self.repair = Repair(self.graph, self.intake, self.tag, lambda peer: rtt_ns(roster[peer].identity))
        self.pace = Pace(len(roster), me, keepalive_ns)
        self.parents = Parents(self.graph, self.pace, me)
        self.unfinal_payloads = 0
        self.members = {member.identity: index for index, member in enumerate(roster) if index != me}
        self._roster = roster
        self._me = me
        self._accept = accept
        self._mail = mail
        self._routes = routes
        self._by_seat = {member.seat: member.identity for member in roster}
        self._next_direct = [0] * len(roster)  # the sequence number that each link should bring next
        self._last_parts = (b"", b"")
        self._recoveries: dict[int, Recovery] = {}  # for the members that send parities
        self._prodded_ns = 0
        self._prods = 0
        self._now_ns = 0

    def close(self) -> None:
        """Break the cycles that would leave the whole graph to one long run of the collector."""
        del self._accept, self.intake, self.repair

    def take_event(self, source: int, wire: WireEvent, now_ns: int) -> bool:
        """True if the event came from its creator but must wait for a parent."""
        creator = wire.creator
        if not creator < len(wire.parents) == len(self._roster) or creator == self._me:
            return False
        self._now_ns = now_ns
        seq = wire.seq
        if creator == source:
            if (skipped := seq - self._next_direct[source]) >= 0:
                self._routes.heard_directly(self._roster[source].seat, now_ns, after_gap=skipped > 0)
                self._next_direct[source] = seq + 1
            if source in self._recoveries:
                self._recoveries[source].keep(seq, wire)
        if len(wire.payload) > PACKET_BYTES:
            self.repair.note_bulk(len(wire.payload), now_ns)
        if self.intake.take(wire, source, now_ns):
            return False
        counts = wire.counts()
        counts[creator] += 1
        self.repair.note(source, counts, now_ns)
        return creator == source

    def restore(self, source: int, parity: Parity) -> list[WireEvent]:
        if source not in self._recoveries:
            self._recoveries[source] = Recovery()
        return self._recoveries[source].recover(parity)

    def take_have(self, source: int, have: Have, now_ns: int) -> None:
        if len(have.counts) == len(self._roster):
            self.repair.note(source, have.counts, now_ns)
            if have.prod:
                self._mail.send(self._roster[source].identity, self.have())

    def take_want(self, source: int, want: Want, now_ns: int) -> None:
        for wire in self.repair.answer(source, want, now_ns):
            self._mail.send(self._roster[source].identity, encode_event(wire))

    def have(self, *, prod: bool = False) -> bytes:
        return encode_part(Have(self.tag, self.graph.counts(), prod))

    def publish(self, event: Event, now_ns: int, *, pending: bool) -> None:
        """Add this member's new event to the graph and push it to everyone."""
        self.intake.add(event)
        if event.payload:
            self._note_payload(event)
        self.pace.created(event, now_ns, pending=pending or self.unfinal_payloads > 0)
        self._prodded_ns, self._prods = now_ns, 0
        part = encode_event(to_wire(event, self.tag, len(self._roster)))
        if len(part) > PACKET_BYTES:
            self.repair.note_bulk(len(part), now_ns)
        older, old = self._last_parts
        self._last_parts = (old, part)
        for peer in self.members:
            self._mail.send(peer, part)
        if self._routes.lossy and older and max(len(older), len(old)) <= PACKET_BYTES:
            parity = encode_part(mix(self.tag, event.seq - 1, older, old))
            for seat in self._routes.lossy.intersection(self._by_seat):
                self._mail.send(self._by_seat[seat], parity)

    def expose_forks(self) -> None:
        """Show everyone each fork. A forker can stall a roster of three, and then no proof gets ordered."""
        for event in [event for pair in self.graph.forks.values() for event in pair]:
            if len(event.payload) < PACKET_BYTES:
                part = encode_event(to_wire(event, self.tag, len(self._roster), with_hashes=True))
                for peer in self.members:
                    self._mail.send(peer, part)

    def note_final(self, events: list[Event]) -> None:
        self.intake.note_final(events)
        self.unfinal_payloads -= sum([1 for event in events if event.payload])

    def mend(self, now_ns: int, *, pending: bool) -> int:
        """Ask for what is missing. Returns when to do so again."""
        if now_ns >= self.repair.due_ns:
            for peer, want in self.repair.requests(now_ns):
                self._mail.send(self._roster[peer].identity, encode_part(want))
        if not pending:
            self._prodded_ns = now_ns
            return self.repair.due_ns
        # The last event of a burst has no successor to show that it was lost.
        if now_ns >= (prod_ns := self._prod_due_ns()):
            self._prodded_ns, self._prods = now_ns, self._prods + 1
            have = self.have(prod=True)
            for key, member in self.members.items():
                if not self.pace.news & self.pace.heard & 1 << member:
                    self._mail.send(key, have)
            prod_ns = self._prod_due_ns()
        return min(self.repair.due_ns, prod_ns)

    def _prod_due_ns(self) -> int:
        return self._prodded_ns + (self.pace.stuck_ns << min(self._prods, 8))

    def _admit(self, event: Event, source: int) -> bool:
        if not self._accept(event):
            return False
        creator = event.creator
        if creator not in self.graph.forks:
            self.pace.hear(event)
        if event.payload:
            self._note_payload(event)
        if source != creator or self._routes.followers:
            self._route(event, source)
        return True

    def _note_payload(self, event: Event) -> None:
        self.unfinal_payloads += 1
        self.parents.note_payload(event)

    def _route(self, event: Event, source: int) -> None:
        """Note who brought an event, and pass it on to those who have no link to its creator."""
        seat, source_seat = self._roster[event.creator].seat, self._roster[source].seat
        if source != event.creator:
            self._routes.heard_through(seat, source_seat, self._now_ns)
        if followers := self._routes.followers.get(seat):
            part = encode_event(to_wire(event, self.tag, len(self._roster)))
            for follower in followers:
                if follower != source_seat and follower in self._by_seat:
                    self._mail.send(self._by_seat[follower], part)
