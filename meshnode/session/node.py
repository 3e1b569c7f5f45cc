"""A mesh node: the `Engine` that the socket driver and the simulator both run.

It does no I/O and reads no clock. `Arrival` gets it a charter. `Attendance` then follows the match,
with a `Sitting` for the epochs in which the node is a member. This module routes frames to them and
keeps the heartbeat.
"""

import os
from collections.abc import Callable

from meshnode.buckets import Buckets
from meshnode.dag.event import EventKey
from meshnode.dag.wire import WireEvent
from meshnode.gossip.mail import encode_part
from meshnode.gossip.parity import Parity
from meshnode.gossip.repair import Have, Want
from meshnode.gossip.routes import Wishes
from meshnode.inputs import rules_for
from meshnode.session import frames
from meshnode.session.arrival import PREFIX_BYTES, Arrival
from meshnode.session.attendance import LEAVE_NS, Attendance
from meshnode.session.epoch import Epoch, Surroundings
from meshnode.session.log import StreamLog
from meshnode.session.peers import MAX_PEERS
from meshnode.ticks.items import SnapshotClaim
from meshnode.ticks.notices import Ended
from meshnode.ticks.player import Player
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms
from meshnode.units import LONG_AGO_NS, MS_NS

HEARTBEAT_NS = 250 * MS_NS
BUSY_HEARTBEAT_NS = 80 * MS_NS  # while starting, joining, stalled or leaving
PROMPT_NS = 5 * MS_NS  # news brings the next heartbeat forward, but no closer to the last than this
CROWD = 10
SETTLING_NS = 1000 * MS_NS
CONTROL_PARTS_PER_SECOND = 2000  # from one peer; events have their own limits


class Node(Player):
    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        *,
        log: StreamLog | None = None,
        entropy: Callable[[int], bytes] = os.urandom,
        spectate: bool = False,
        from_snapshot: bool = True,
        early_decision: bool = True,
    ) -> None:
        rules = rules_for(terms.settings.schema)
        super().__init__(terms.settings, rules, spectate=spectate)
        self.around = Surroundings(
            terms, rules, identity, EventKey(entropy(32)), entropy, Epoch, early_decision
        )
        self.outgoing = self.around.outgoing
        self.attendance: Attendance | None = None
        self._arrival = Arrival(self.around, self.events, spectate=spectate)
        self._log = log or StreamLog()
        self._from_snapshot = from_snapshot
        self._relay_key = terms.settings.relay_key
        self._known = dict.fromkeys(terms.seats)
        self._rates = Buckets(CONTROL_PARTS_PER_SECOND, CONTROL_PARTS_PER_SECOND // 4)
        self._beat_ns = self._review_ns = LONG_AGO_NS  # the last heartbeat, and the next review
        # With no ticks, a heartbeat waits for the keepalive event, and an idle node wakes half as often.
        calm_ns = self._spaced(HEARTBEAT_NS) if terms.settings.tick_rate else 2 * HEARTBEAT_NS
        self._calm_ns = min(calm_ns, self.around.keepalive_ns * 9 // 8)
        self._lift_ns = self._calm_ns * 4 // 5  # from then on, it goes with any other mail
        self._give_up_ns: int | None = None
        self._is_over = False

    @property
    def members(self) -> set[bytes]:
        return (
            {member.identity for member in self.attendance.journal.history.roster}
            if self.attendance
            else set()
        )

    def introduce(self, key: bytes) -> None:
        """Let a player that the terms do not name ask for an open seat."""
        if len(self._known) < MAX_PEERS:
            self._known[key] = None

    def snapshot(self, tick: int, data: bytes) -> None:
        if self.attendance is None:
            raise ValueError(f"a snapshot must be of a final tick, and tick {tick} is not")
        claim = self.attendance.journal.keep_snapshot(tick, data)
        if claim and self.attendance.sitting.current and not self.outbox.is_full:
            self.outbox.add(SnapshotClaim(tick, claim))

    def leave(self) -> None:
        super().leave()
        self._hurry()

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> None:
        attendance = self.attendance
        if self._is_over:
            return
        if peer == self._relay_key:
            self._hear_relay(frame, now_ns)
            return
        try:
            parts = frames.decode_frame(frame)
        except (ValueError, RecursionError):
            return
        for part in parts:
            if type(part) is WireEvent or type(part) is Parity:
                if attendance:
                    attendance.sitting.take(peer, part, now_ns)
            elif self._rates.take(peer, now_ns):
                self._hear(peer, part, now_ns)
                attendance = self.attendance

    def poll(self, now_ns: int) -> int:
        if self._is_over:
            return now_ns + 3600_000 * MS_NS
        if now_ns >= self._review_ns:
            self._review(now_ns)
        wake_ns, attendance, mail = self._review_ns, self.attendance, self.around.mail
        if attendance and not self._is_over:
            wake_ns = attendance.poll(now_ns)
            if attendance.has_news or self.around.routes.changed:
                self._hurry()
        if mail.parts:
            if now_ns > self._beat_ns + self._lift_ns and not self._is_over:
                self._review(now_ns)  # the heartbeat then needs no packets of its own
                wake_ns = now_ns
            mail.flush(self.outgoing)
        return wake_ns if wake_ns < self._review_ns else self._review_ns

    def _spaced(self, period_ns: int) -> int:
        """Heartbeats cost the square of the players, so a crowd sends fewer."""
        return max(period_ns, period_ns * self.around.terms.founders // CROWD)

    def _hurry(self) -> None:
        self._review_ns = min(self._review_ns, self._beat_ns + self._spaced(PROMPT_NS))

    def _hear(self, peer: bytes, part: frames.Part, now_ns: int) -> None:
        attendance = self.attendance
        if isinstance(part, frames.Heartbeat):
            self._hear_heartbeat(peer, part, now_ns)
        elif attendance is None:
            if isinstance(part, frames.Founding | frames.Welcome) and self._arrival.hear(peer, part, now_ns):
                self._hurry()
                self._start(now_ns)
        elif isinstance(part, (Have, Want)):
            attendance.sitting.take(peer, part, now_ns)
        elif isinstance(part, frames.Vote):
            attendance.sitting.take_vote(peer, part, now_ns)
        elif isinstance(part, Wishes):
            if peer in attendance.seats:
                self.around.routes.grant(attendance.seats[peer], part, attendance.keys)
        elif isinstance(part, frames.Fetch):
            attendance.source.ask(peer, part)
        elif attendance.ending:
            return
        elif isinstance(part, frames.Chunk | frames.Shortcut):
            attendance.take_answer(peer, part, now_ns)
        elif isinstance(part, frames.Proposal):
            if attendance.sitting.handover.hear(peer, part, now_ns) and not attendance.is_calm:
                self._hurry()
        elif isinstance(part, frames.Ticket) and attendance.sitting.live and peer in self._known:
            attendance.duties.sponsor(attendance.sitting.live, peer, part)

    def _hear_heartbeat(self, peer: bytes, heartbeat: frames.Heartbeat, now_ns: int) -> None:
        known = self.around.peers.by_key.get(peer)
        before = known.heartbeat if known else None
        self.around.peers.hear(peer, heartbeat, now_ns)
        is_player = self.attendance is None or peer in self.attendance.seats
        if before is None or (is_player and _standing(before) != _standing(heartbeat)):
            # Not at once: a peer that is an epoch ahead is usually so by a packet that is on its way.
            self._review_ns = min(self._review_ns, now_ns + 2 * PROMPT_NS)

    def _hear_relay(self, frame: bytes, now_ns: int) -> None:
        attendance = self.attendance
        if attendance is None or attendance.ending:
            return
        handover = attendance.sitting.handover
        try:
            handover.hear_relay(frame, now_ns)
        except ValueError:
            return
        if handover.ruling:
            attendance.take_closing(self._relay_key, handover.ruling, now_ns)

    def _start(self, now_ns: int) -> None:
        around = self.around
        if charter := self._arrival.charter(now_ns):
            self.attendance = Attendance(around, charter, self._log, self, from_snapshot=self._from_snapshot)
            self.attendance.follow(now_ns)
            around.clock.settled_ns = now_ns + SETTLING_NS

    def _review(self, now_ns: int) -> None:
        self.around.peers.forget_the_silent(now_ns)
        if self.attendance is None:
            self._start(now_ns)
        attendance = self.attendance
        if attendance:
            attendance.review(now_ns)
            attendance.has_news = False
        is_calm = attendance is not None and now_ns >= self.around.clock.settled_ns and attendance.is_calm
        if is_calm or (attendance and self.spectate and not attendance.ending):
            self._review_ns = now_ns + self._calm_ns
        else:
            self._review_ns = now_ns + min(self._spaced(BUSY_HEARTBEAT_NS), self._calm_ns)
        self._beat(now_ns)
        if attendance and attendance.ending and attendance.has_lingered(now_ns):
            self._finish(attendance.ending)
        elif attendance is None and self.leaving:
            self._give_up_ns = self._give_up_ns or now_ns + LEAVE_NS
            if now_ns >= self._give_up_ns or (self.has_said_all and not self._arrival.is_counted_on):
                self._finish(Ended("left before the start", None))

    def _finish(self, ending: Ended) -> None:
        self.events.append(ending)
        self._is_over = True
        self._log.close()

    def _beat(self, now_ns: int) -> None:
        around, attendance = self.around, self.attendance
        self._beat_ns, around.routes.changed = now_ns, False
        beat = frames.Heartbeat(around.event_key.public[:PREFIX_BYTES], now_ns, None, 0, None, b"", 0, 0, b"")
        seats: dict[bytes, int] = {}
        if attendance is None:
            beat.lineage = self._arrival.view_id
        else:
            history, latest = attendance.journal.history, attendance.journal.latest
            beat.session, beat.lineage = history.session[:PREFIX_BYTES], history.lineage[:PREFIX_BYTES]
            beat.epoch, beat.logged = history.epoch, latest.statement.position if latest else 0
            beat.start_ns = around.clock.start_ns if attendance.sitting.current else None
            seats = attendance.seats
        haves = (
            [(epoch.gossip.members, epoch.gossip.have()) for epoch in attendance.sitting.epochs]
            if attendance
            else []
        )
        for key in {**self._known, **seats, **around.peers.by_key}:
            if key == around.identity.public:
                continue
            peer = around.peers.by_key.get(key)
            beat.echo_ns, beat.held_ns = (
                (peer.heartbeat.sent_ns, now_ns - peer.heard_ns) if peer else (None, 0)
            )
            around.mail.send(key, encode_part(beat))
            if attendance is None:
                self._arrival.greet(key)
            elif peer and not peer.heartbeat.session and not attendance.ending:
                around.mail.send(key, encode_part(frames.Welcome(attendance.charter)))
            for members, have in haves:
                if key in members:
                    around.mail.send(key, have)
            if haves and key in seats:
                wishes = around.routes.wishes(seats[key], around.peers.rtt_ns(key), now_ns)
                around.mail.send(key, encode_part(wishes))


def _standing(heartbeat: frames.Heartbeat) -> tuple[object, ...]:
    return heartbeat.process, heartbeat.session, heartbeat.epoch, heartbeat.lineage
