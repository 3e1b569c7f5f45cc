"""One node's attendance of a match, from the start to its own end: as member, joiner or spectator."""

from meshnode.gossip.mail import encode_part
from meshnode.session.arrival import PREFIX_BYTES
from meshnode.session.catchup import Follower, LeftOut, Source
from meshnode.session.duties import Duties
from meshnode.session.epoch import Surroundings
from meshnode.session.frames import Chunk, Shortcut, Ticket
from meshnode.session.journal import Backlog, Journal
from meshnode.session.log import StreamLog
from meshnode.session.membership import ticket_digest
from meshnode.session.peers import Peer
from meshnode.session.sitting import Sitting
from meshnode.ticks import items
from meshnode.ticks.notices import Ended, LinkStatus, Seated, Started, Status
from meshnode.ticks.player import Player
from meshnode.trust.checkpoint import Charter, Checkpoint
from meshnode.units import MS_NS, NEVER_NS

DRAIN_NS = 3200 * MS_NS  # a leaver's last inputs may be named up to 3 s ahead
LEAVE_NS = 4500 * MS_NS  # how long a leaver waits for the others while nothing of its own becomes final
LINGER_NS = 1000 * MS_NS
STATUS_NS = 1000 * MS_NS
TICKET_NS = 200 * MS_NS


class Attendance:
    def __init__(
        self, around: Surroundings, charter: Charter, log: StreamLog, player: Player, *, from_snapshot: bool
    ) -> None:
        genesis = charter.genesis
        self.charter = charter
        self.keys = dict(enumerate(genesis.terms.seats))
        self.seats = {key: seat for seat, key in self.keys.items()}
        self.is_told = player.spectate or around.identity.public in genesis.terms.seats
        self._around = around
        self._player = player
        if self.is_told:
            self._tell_start()
        self.journal = Journal(genesis, log, player.events if self.is_told else [])
        self.sitting = Sitting(around, genesis, self.journal, player)
        self.source = Source(self.journal, around.mail)
        self.duties = Duties(around, player)
        self.ending: Ended | None = None  # decided, and given to the game once the peers have what they need
        self.has_news = False  # peers should hear from this node soon
        self._follower = Follower(
            genesis, self.journal, around.mail, around.peers.rtt_ns, self.sitting.may_close
        )
        self._follower.takes_snapshot = from_snapshot and not around.is_in(genesis.roster)
        self._backlog = None if self.is_told else Backlog(self.journal, player.events)
        self._stream = self.journal.stream
        self._epoch = -1
        self._status: Status | None = None
        self._status_ns = self._ticket_ns = self._linger_ns = 0
        self._hopeful_ns: int | None = None
        self._leaving: tuple[int, int, int] | None = None  # since when; its last progress, and when that was

    @property
    def is_calm(self) -> bool:
        sitting = self.sitting
        is_playing = sitting.current is not None and sitting.live is sitting.current
        return is_playing and sitting.liveness.stalled_ns is None and not self._player.leaving

    def take_answer(self, peer: bytes, answer: Chunk | Shortcut, now_ns: int) -> None:
        try:
            self._follower.take(peer, answer)
        except LeftOut as left_out:
            self._end_left_out(left_out, now_ns)
        self.follow(now_ns)
        self._fetch(self._fellows(now_ns), now_ns)

    def take_closing(self, peer: bytes, checkpoint: Checkpoint, now_ns: int) -> None:
        try:
            self._follower.take_closing(peer, checkpoint)
        except LeftOut as left_out:
            self._end_left_out(left_out, now_ns)
        self.follow(now_ns)

    def poll(self, now_ns: int) -> int:
        sitting = self.sitting
        wake_ns = NEVER_NS if self.ending else sitting.play(now_ns)
        if checkpoint := sitting.ended_with:
            sitting.ended_with, wake_ns = None, now_ns
            self.take_closing(self._around.identity.public, checkpoint, now_ns)
        wake_ns = min(wake_ns, self.source.serve(now_ns))
        if self._backlog:
            self._backlog.discard()
            if self.is_told:
                self._backlog, wake_ns = None if self._backlog.retell() else self._backlog, now_ns
        return wake_ns

    def review(self, now_ns: int) -> None:
        """All that can wait a moment."""
        around, sitting, fellows = self._around, self.sitting, self._fellows(now_ns)
        members = [
            fellows[member.identity] for member in self.journal.history.roster if member.identity in fellows
        ]
        around.clock.adjust(
            members, len(self.journal.history.roster), now_ns, has_a_say=sitting.current is not None
        )
        if self.ending:
            return
        if sitting.current is None:
            self._review_as_outsider(bool(members), now_ns)
        else:
            self._review_as_member(now_ns)
        self._fetch(fellows, now_ns)
        if self._player.leaving:
            self._review_leave(now_ns)
        self._hopeful_ns = now_ns if self._hopeful_ns is None else self._hopeful_ns
        if now_ns - self._hopeful_ns > around.terms.settings.stall_timeout_ms * MS_NS:
            was_in = sitting.has_played or self._player.spectate
            self._give_up("stalled" if was_in else "not admitted", now_ns)
        self._report(fellows, now_ns)

    def has_lingered(self, now_ns: int) -> bool:
        """Whether peers know all that they need from a node that is ending."""
        history = self.journal.history
        behind = {key for key, peer in self._fellows(now_ns).items() if peer.heartbeat.epoch < history.epoch}
        if history.roster:  # then spectators have others to ask
            behind.intersection_update(self.keys.values())
        return not (self._backlog and self.is_told) and (not behind or now_ns >= self._linger_ns)

    def _fellows(self, now_ns: int) -> dict[bytes, Peer]:
        session = self.journal.history.session[:PREFIX_BYTES]
        return {
            key: peer
            for key, peer in self._around.peers.present(now_ns).items()
            if peer.heartbeat.session == session
        }

    def follow(self, now_ns: int) -> None:
        """React to whatever the journal has been through."""
        journal, sitting, around = self.journal, self.sitting, self._around
        if self.ending:
            return
        if self._backlog and self._stream is not journal.stream:
            self._backlog.restart()
        self._stream = journal.stream
        roster = journal.history.roster
        if self._epoch != journal.history.epoch:
            self._epoch, self.has_news, self._hopeful_ns, self._ticket_ns = (
                journal.history.epoch,
                True,
                now_ns,
                0,
            )
            self._note_seats()
        sitting.follow_journal(now_ns)
        if around.is_in(roster):
            return
        self._player.input_clock.skip_to(journal.stream.point.ticks)
        if self._player.leaving and sitting.has_played:
            self._end("left", now_ns)
        elif not roster:
            self._end("everyone has left", now_ns)
        elif sitting.has_played and around.own_entry(roster):
            self._end("another node has joined with this key", now_ns)
        elif not self.is_told and len(self.keys) >= around.terms.max_seats:
            self._end("the match is full", now_ns)

    def _note_seats(self) -> None:
        for seat, key in sorted(self.journal.seated.items()):
            if seat not in self.keys:
                self.keys[seat], self.seats[key] = key, seat
                if self.is_told:
                    self._player.events.append(Seated(seat, key))
        if not self.is_told and self._around.identity.public in self.keys.values():
            self.is_told = True
            self._tell_start()

    def _tell_start(self) -> None:
        keys, me = tuple(self.keys[seat] for seat in sorted(self.keys)), self._around.identity.public
        seat = None if self._player.spectate else keys.index(me)
        self._player.events.append(Started(self.charter, seat, keys, "mesh", self._player.input_delay))

    def _review_as_member(self, now_ns: int) -> None:
        around, sitting, liveness = self._around, self.sitting, self.sitting.liveness
        assert sitting.current is not None and sitting.signer is not None
        rtt_ns = around.peers.typical_rtt_ns(sitting.current.gossip.members)
        liveness.review(now_ns, rtt_ns, blocked=sitting.is_blocked(now_ns))
        for epoch in sitting.epochs:
            epoch.gossip.intake.expire(now_ns)
            sitting.handover.shunned.update(epoch.roster[member].seat for member in epoch.gossip.graph.forks)
        if sitting.live:
            self.duties.review(sitting.live, liveness, now_ns)
        if sitting.signer.end_vote:
            sitting.signer.send(sitting.signer.end_vote)
        if liveness.stalled_ns is None:
            self._hopeful_ns = now_ns
        elif handover := sitting.handover.step(
            now_ns, sitting.signer.draft, overdue=liveness.is_overdue(now_ns)
        ):
            self.take_closing(around.identity.public, handover, now_ns)

    def _review_as_outsider(self, hears_members: bool, now_ns: int) -> None:
        around, history, handover = self._around, self.journal.history, self.sitting.handover
        if self._player.spectate:
            self._hopeful_ns = now_ns if hears_members else self._hopeful_ns
            return
        if around.is_in(history.roster):
            return
        if around.own_entry(history.roster) and handover.is_called:
            handover.step(now_ns, None, overdue=True)  # the others complete it, as they have the stream
        is_going = self._player.leaving and self._player.has_said_all and not self._ticket_ns
        if now_ns >= self._ticket_ns and not is_going:
            self._ticket_ns, key = now_ns + TICKET_NS, around.event_key.public
            signature = around.identity.sign(ticket_digest(history.session, history.epoch, key))
            for member in history.roster:
                if member.identity != around.identity.public:
                    around.mail.send(member.identity, encode_part(Ticket(history.epoch, key, signature)))

    def _fetch(self, fellows: dict[bytes, Peer], now_ns: int) -> None:
        journal, sitting = self.journal, self.sitting
        epoch, lineage, is_outside = (
            journal.history.epoch,
            journal.history.lineage[:PREFIX_BYTES],
            not sitting.current,
        )
        ahead: list[bytes] = []
        level: list[bytes] = []
        for key, peer in fellows.items():
            theirs = peer.heartbeat
            if theirs.epoch > epoch or (theirs.epoch == epoch and theirs.lineage != lineage):
                ahead.append(key)
            elif is_outside and theirs.epoch == epoch and theirs.start_ns is not None:
                (ahead if theirs.logged > journal.position or sitting.needs_state else level).append(key)
        if (ahead or level) and not self.ending:
            self._follower.fetch(ahead, level, now_ns, needs_state=sitting.needs_state)
        elif not is_outside:
            self._follower.rest()

    def _review_leave(self, now_ns: int) -> None:
        """Leave once this player's last input has had its tick, and stay until the others have the leave."""
        sitting, player, epoch = self.sitting, self._player, self.sitting.live
        settled = player.outbox.settled_count
        since_ns, last_settled, progress_ns = self._leaving or (now_ns, settled, now_ns)
        self._leaving = (since_ns, settled, now_ns if settled != last_settled else progress_ns)
        # With a ticket out, it may be seated at any moment, and would then stall a small match by going.
        is_outside = sitting.current is None and not sitting.needs_state and not self._ticket_ns
        if is_outside and (player.has_said_all or sitting.has_played):
            self._end("left", now_ns)
        elif now_ns - progress_ns > LEAVE_NS:
            self._give_up("left without the others' signatures", now_ns)
        elif epoch is not None:
            state, clock = epoch.ledger.state, player.input_clock
            is_drained = (
                clock.is_idle
                and clock.last_fresh_tick < state.next_tick
                and not state.seats[epoch.seat].carried
            )
            if is_drained or state.paused or now_ns - since_ns > DRAIN_NS:
                self.duties.say_once(epoch, items.Leave())

    def _report(self, fellows: dict[bytes, Peer], now_ns: int) -> None:
        liveness, me = self.sitting.liveness, self._around.identity.public
        others = [member for member in self.journal.history.roster if member.identity != me]
        missing = tuple(member.seat for member in others if member.identity not in fellows)
        is_stalled = bool(others) and len(missing) == len(others)
        if self.sitting.current is not None:
            missing, is_stalled = liveness.missing, liveness.stalled_ns is not None
        status = Status("stalled" if is_stalled else "mesh", missing, ())
        if self.is_told and (status != self._status or now_ns >= self._status_ns):
            self._status, self._status_ns = status, now_ns + STATUS_NS
            links = []
            for member in [member for member in others if member.seat not in missing]:
                peer = fellows.get(member.identity)
                rtt_ms = None if peer is None or peer.rtt_ns is None else round(peer.rtt_ns / MS_NS, 2)
                links.append(LinkStatus(member.seat, "direct" if peer else "peer", rtt_ms))
            self._player.events.append(Status(status.mode, missing, tuple(links)))

    def _end(self, reason: str, now_ns: int, ticks: int | None = None) -> None:
        ticks = self.journal.stream.point.ticks if ticks is None else ticks
        if self.ending is None:
            self.ending = Ended(reason, ticks - 1 if ticks and self.is_told else None)
            self._linger_ns, self.has_news = now_ns + LINGER_NS, True

    def _give_up(self, reason: str, now_ns: int) -> None:
        """The others may yet hand over without this node, from any point since its last checkpoint."""
        latest = self.journal.latest
        self._end(reason, now_ns, latest.statement.ticks if latest else 0)

    def _end_left_out(self, left_out: LeftOut, now_ns: int) -> None:
        self._end("the others went on without this player's last ticks", now_ns, left_out.ticks)
