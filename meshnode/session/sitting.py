"""A node's life as a member: it plays each epoch that names it, and moves from one to the next.

When an epoch ends, the next one's graph starts at once, so that no input waits. Its rounds reach the
ledger only when the end has its checkpoint, or two sides could go on across the change.
"""

from collections import deque

from meshnode.dag.event import Event
from meshnode.dag.wire import WireEvent
from meshnode.gossip.mail import encode_part
from meshnode.gossip.parity import Parity
from meshnode.gossip.repair import Have, Want
from meshnode.session.epoch import Epoch, Surroundings
from meshnode.session.frames import Vote
from meshnode.session.handover import Handover
from meshnode.session.journal import Journal
from meshnode.session.liveness import Liveness
from meshnode.session.signer import Signer
from meshnode.session.votes import Tally
from meshnode.ticks import items
from meshnode.ticks.ledger import first_state
from meshnode.ticks.notices import Paused, Provisional
from meshnode.ticks.player import Player
from meshnode.ticks.records import FRESH, MISSING, REPEATED
from meshnode.ticks.state import LedgerState, decode_state
from meshnode.trust.checkpoint import Checkpoint
from meshnode.trust.terms import Genesis, Roster
from meshnode.units import MS_NS, NEVER_NS

EARLY_EVENTS_KEPT = 8  # per peer, of an epoch that this node has not reached
UNCONFIRMED_ROUNDS = 3


class Sitting:
    def __init__(self, around: Surroundings, genesis: Genesis, journal: Journal, player: Player) -> None:
        self.current: Epoch | None = None  # the journal's epoch, if this node is a member of it
        self.coming: Epoch | None = None  # the one after, while the end lacks its checkpoint
        self.signer: Signer | None = None
        self.handover = Handover(around, journal.history)
        self.liveness = Liveness(around.keepalive_ns, around.terms.settings.drop_timeout_ms * MS_NS)
        self.has_played = False
        self.ended_with: Checkpoint | None = None  # an end that this node has gathered the votes for
        self._around = around
        self._genesis = genesis
        self._journal = journal
        self._player = player
        self._number = 0
        self._tally = Tally()
        self._voters: set[bytes] = set()
        self._early: dict[bytes, deque[WireEvent]] = {}
        self._shown: dict[int, int] = {}  # tick -> a bit for each seat whose input the game has seen
        self._paused = False
        self._ended_ns: int | None = None
        self._urgent_ns = NEVER_NS  # by when the input in the outbox must be on its way
        self._rest_ns = 0  # until then, `play` has nothing to do while the epoch waits for its peers
        self._has_yielded = False
        self._now_ns = 0

    @property
    def live(self) -> Epoch | None:
        """The epoch that takes this member's new events."""
        if self.handover.signed or self.current is None:
            return None
        return self.current if self.current.next_roster is None else self.coming

    @property
    def epochs(self) -> list[Epoch]:
        return [epoch for epoch in (self.current, self.coming) if epoch]

    @property
    def needs_state(self) -> bool:
        return self.current is None and self._around.is_in(self._journal.history.roster)

    def is_blocked(self, now_ns: int) -> bool:
        """Frozen, or long past an end that has no checkpoint."""
        is_late = self._ended_ns is not None and now_ns - self._ended_ns > self.liveness.silence_ns
        return is_late or self.handover.signed is not None

    def take(self, peer: bytes, part: WireEvent | Parity | Have | Want, now_ns: int) -> None:
        epoch = self.current
        if epoch is not None and epoch.gossip.tag != part.epoch_tag:
            epoch = self.coming
        if epoch is None or epoch.gossip.tag != part.epoch_tag:
            if isinstance(part, WireEvent) and peer in self._voters:
                self._early.setdefault(peer, deque(maxlen=EARLY_EVENTS_KEPT)).append(part)
        elif (source := epoch.gossip.members.get(peer)) is not None:
            self._now_ns = now_ns
            if isinstance(part, WireEvent):
                if epoch.gossip.take_event(source, part, now_ns):  # the link vouches for it meanwhile
                    self._show_inputs(epoch.roster[source].seat, part.payload)
            elif isinstance(part, Parity):
                for wire in epoch.gossip.restore(source, part):
                    self.take(peer, wire, now_ns)
            elif isinstance(part, Have):
                epoch.gossip.take_have(source, part, now_ns)
            else:
                epoch.gossip.take_want(source, part, now_ns)

    def take_vote(self, peer: bytes, vote: Vote, now_ns: int) -> None:
        signer = self._tally.add(peer, vote, self._voters, now_ns) if peer in self._voters else None
        if signer is None or self.current is None:
            return
        self._count(vote)
        seats = {member.identity: member.seat for member in self.current.roster} if vote.closes else {}
        followers = self._around.routes.followers.get(seats.get(signer, -1), set())
        for identity in [identity for identity, seat in seats.items() if seat in followers]:
            self._around.mail.send(identity, encode_part(vote))

    def may_close(self, checkpoint: Checkpoint, source: bytes) -> bool:
        if not self.handover.may_follow(checkpoint, source):
            return False
        if self.signer:
            self.signer.close(checkpoint)
        return True

    def follow_journal(self, now_ns: int) -> None:
        """Leave an epoch that has closed, and enter the journal's newest if it names this process."""
        journal, around = self._journal, self._around
        history, coming, was_playing = journal.history, self.coming, self.current is not None
        if history.epoch != self._number:
            if self.current:
                self.current.gossip.close()
            self._rest_ns = 0
            self._number, self._ended_ns, self.ended_with = history.epoch, None, None
            self.current = self.coming = self.signer = None
            self.handover = Handover(around, history)
        rosters = [history.roster, *(epoch.roster for epoch in self.epochs)]
        self._voters = {member.identity for roster in rosters for member in roster}
        if not self.needs_state or (history.epoch and not journal.opening_state):
            return
        opening = journal.opening.statement if journal.opening else None
        if opening is None:
            self.current = self._open(0, history.session, history.roster, first_state(self._genesis), now_ns)
        elif coming and coming.anchor == opening.digest:
            self.current = coming
        else:
            state = decode_state(journal.opening_state)
            self.current = self._open(history.epoch, opening.digest, history.roster, state, now_ns)
        self.has_played = True
        self.signer = Signer(around, self.current, journal, self.handover, self._tally)
        afresh = not was_playing or (opening is not None and opening.is_handover)
        self.liveness.watch(history.roster, self.current.seat, now_ns, afresh=afresh)
        self._take_early(now_ns)
        self._after_round(self.current, self.signer)
        state = self.current.ledger.state
        if state.paused != self._paused:
            self._tell_pause(Paused(state.paused, state.next_tick, state.paused_by))

    def play(self, now_ns: int) -> int:
        """Finalize what is decided, send what is due, and return when to come back."""
        epoch = self.current
        if epoch and now_ns < self._rest_ns <= epoch.gossip.repair.due_ns and epoch.is_waiting():
            return self._rest_ns  # most packets end here
        self._rest_ns = 0
        # The game hears of a round first, and its answer rides on the next event. Not twice running, or a
        # slow node would never make one.
        self._has_yielded = self._run_rounds(now_ns) and not self._has_yielded
        if self._has_yielded:
            return now_ns
        epoch, player, start_ns = self.live, self._player, self._around.clock.start_ns
        wake_ns = NEVER_NS
        if self.current is not None and self.current is not epoch:
            wake_ns = self._help_to_the_end(self.current, now_ns)
        if epoch is None or start_ns is None:
            return wake_ns
        time_ns, ledger, gossip = max(0, now_ns - start_ns), epoch.ledger, epoch.gossip
        player.is_in_step = gossip.pace.patience_ns > 0
        input_ns, sent = None, player.input_clock.next_tick
        if self._around.terms.settings.tick_rate:
            due_ns = player.send_due_inputs(
                epoch.seat, time_ns, ledger.schedule.due_ns, ledger.state.next_tick
            )
            input_ns = None if due_ns is None else due_ns + start_ns
        if player.wants_to_send and player.input_clock.next_tick != sent:
            self._urgent_ns = min(self._urgent_ns, now_ns + gossip.pace.patience_ns)
        while True:
            gossip.pace.is_window_full = not player.has_room
            needs_ns = epoch.needs_rounds_at_ns + start_ns
            pending = gossip.unfinal_payloads > 0 or needs_ns <= now_ns
            if epoch is self.coming and epoch.hashgraph.fame.first_undecided >= UNCONFIRMED_ROUNDS:
                pending = False
            due_ns = gossip.pace.due_ns(
                now_ns, pending=pending, unsent=player.wants_to_send, input_ns=input_ns
            )
            due_ns = min(due_ns, self._urgent_ns)
            if due_ns > now_ns:
                break
            payload = items.encode_batch(player.outbox.take()) if player.outbox.has_unsent else b""
            player.wants_to_send, self._urgent_ns = player.outbox.has_unsent, NEVER_NS
            epoch.create(payload, time_ns, now_ns)
            if self._run_rounds(now_ns) and (self.live is not epoch or input_ns is None):
                return now_ns  # the epoch or the tick clock may have changed
        wake_ns = min(wake_ns, due_ns, gossip.mend(now_ns, pending=pending), input_ns or NEVER_NS)
        if now_ns < needs_ns < wake_ns:
            wake_ns = needs_ns
        if pending and epoch is self.current:
            self._rest_ns = wake_ns
        return wake_ns

    def _help_to_the_end(self, ended: Epoch, now_ns: int) -> int:
        """Make empty events for members who have not yet decided the last round.

        This node may have decided it by a forker's event, which they will not take.
        """
        pace, start_ns, wake_ns = ended.gossip.pace, self._around.clock.start_ns, NEVER_NS
        if pace.news and not self.handover.signed and self._ended_ns is not None and start_ns is not None:
            wake_ns = max(self._ended_ns, pace.last_ns or 0) + pace.stuck_ns
            if wake_ns <= now_ns:
                ended.create(b"", max(0, now_ns - start_ns), now_ns)
                wake_ns = NEVER_NS
        return min(wake_ns, ended.gossip.mend(now_ns, pending=False))

    def _run_rounds(self, now_ns: int) -> bool:
        epoch, signer, ran = self.current, self.signer, False
        while epoch and signer and epoch.run_round():
            ran = True
            self._after_round(epoch, signer)
            if vote := signer.sign_round():
                self._count(vote)
                if vote.closes:
                    self._run_ahead(epoch, signer, vote, now_ns)
        return ran

    def _after_round(self, epoch: Epoch, signer: Signer) -> None:
        ledger, player = epoch.ledger, self._player
        for tick in signer.release():
            self._shown.pop(tick.number, None)
            if epoch.seat in tick.players:
                player.automatic_delay.observe(
                    missed=tick.record.statuses[tick.players.index(epoch.seat)] == MISSING
                )
        if self.handover.signed:
            return
        player.outbox.settle(ledger.state.seats[epoch.seat].next_item)
        if ledger.notices or ledger.problems:
            for notice in ledger.notices:
                self._tell_pause(notice) if isinstance(notice, Paused) else player.events.append(notice)
            player.events += [problem for seat, problem in ledger.problems if seat == epoch.seat]
            ledger.notices, ledger.problems = [], []

    def _tell_pause(self, notice: Paused) -> None:
        self._paused = notice.paused
        self._player.events.append(notice)

    def _count(self, vote: Vote) -> None:
        history = self._journal.history
        checkpoint = (
            None
            if self.handover.signed
            else self._tally.checkpoint(vote.digest, history.roster, history.epoch)
        )
        if checkpoint and checkpoint.statement.closing:
            self.ended_with = checkpoint
        elif checkpoint:
            self._journal.record_checkpoint(checkpoint)

    def _run_ahead(self, ended: Epoch, signer: Signer, vote: Vote, now_ns: int) -> None:
        self._ended_ns = now_ns
        if ended.next_roster is not None and self._around.is_in(ended.next_roster):
            state = decode_state(signer.end_state)
            self.coming = self._open(ended.number + 1, vote.digest, ended.next_roster, state, now_ns)
            self._voters.update(member.identity for member in ended.next_roster)
            self._take_early(now_ns)

    def _open(self, number: int, anchor: bytes, roster: Roster, state: LedgerState, now_ns: int) -> Epoch:
        around, player = self._around, self._player
        if around.clock.start_ns is None:
            around.clock.start_ns = now_ns - state.time_ns
        epoch = around.make_epoch(
            around, self._journal.history.session, number, anchor, roster, state, self._on_event
        )
        player.outbox.rewind(state.seats[epoch.seat].next_item)
        player.wants_to_send = player.outbox.has_unsent
        self._shown = {tick: seats for tick, seats in self._shown.items() if tick >= state.next_tick}
        return epoch

    def _take_early(self, now_ns: int) -> None:
        early, self._early = self._early, {}
        tags = [epoch.gossip.tag for epoch in self.epochs]
        for peer, wires in early.items():
            for wire in wires:
                if wire.epoch_tag in tags:
                    self.take(peer, wire, now_ns)

    def _on_event(self, seat: int, event: Event) -> None:
        if len(event.parents) > (event.self_parent is not None) and seat in self.liveness.heard_ns:
            self.liveness.heard_ns[seat] = self._now_ns
        if event.payload:
            self._show_inputs(seat, event.payload)

    def _show_inputs(self, seat: int, payload: bytes) -> None:
        epoch = self.coming or self.current
        if epoch is None or not self._around.terms.settings.tick_rate:
            return
        open_tick, accepts = epoch.ledger.state.next_tick, epoch.ledger.schedule.accepts
        bit, shown = 1 << seat, self._shown
        for item in items.peek_items(payload):
            if type(item) is items.Input and open_tick <= (tick := item.tick) and accepts(tick):
                seats = shown.get(tick, 0)
                if not seats & bit:
                    shown[tick] = seats | bit
                    status = REPEATED if item.repeated else FRESH
                    clean = self._around.rules.clean(item.payload)
                    self._player.events.append(Provisional(tick, seat, status, clean))
