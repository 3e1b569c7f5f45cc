"""A client from its start to its end: it follows the chain, and says its part."""

from typing import cast

from msgspec import Struct

from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.feed import Feed
from meshnode.relayfallback.chain.follower import Follower, input_status
from meshnode.relayfallback.chain.links import (
    Extras,
    Header,
    Link,
    Share,
    encode,
    input_parts,
    input_tick,
    is_input,
)
from meshnode.relayfallback.chain.senders import InputSender, NoteSender
from meshnode.relayfallback.chain.verifier import ChainError
from meshnode.ticks.items import Input, Item
from meshnode.ticks.notices import Checkpointed, LinkStatus, Provisional, Status, first_seeds, seed_ahead
from meshnode.ticks.player import Player
from meshnode.ticks.rules import InputRules
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Genesis
from meshnode.units import MS_NS, SECOND_NS

STALLED_AFTER_NS = SECOND_NS
STATUS_INTERVAL_NS = SECOND_NS
COMPARE_INTERVAL_NS = 5 * SECOND_NS
SHARE_PATIENCE_NS = 200 * MS_NS  # for an input to carry a share, before a note does
LEAVE_FLUSH_NS = 2500 * MS_NS
LEAVE_SIGNING_NS = 1500 * MS_NS
LEAVE_LIMIT_NS = 6 * SECOND_NS


class Participant:
    def __init__(
        self,
        player: Player,
        genesis: Genesis,
        identity: Identity,
        rules: InputRules,
        seat: int | None,
        seed: bytes,
        backlog: int,
        now_ns: int,
    ) -> None:
        """`backlog` is how many links came before this process. It says nothing until it has them."""
        self.outgoing: list[bytes] = []
        self.end_reason: str | None = None
        self.last_tick: int | None = None
        self.inputs = InputSender(identity, genesis.session_id, rules)
        self._player = player
        self._settings = genesis.terms.settings
        self._identity = identity
        self._rules = rules
        self._seat = seat
        self._seed = seed
        self._backlog = backlog
        self._follower = Follower(genesis, rules)
        self._tip = self._follower.tip
        self._feed = Feed(self._follower.verifier, backlog, now_ns)
        self._notes: NoteSender | None = None  # once it has the backlog
        self._wish = frames.WATCH if seat is None else frames.PLAY
        self._silent: tuple[int, ...] = ()
        self._status: tuple[tuple[bool, tuple[int, ...]], int] | None = None  # the last one, and when
        self._asked_at = 0
        self._vouch_ns = 0
        self._share: tuple[int, int | None] = (-1, None)  # a beacon round, and when a note should answer it
        self._compared = (0, now_ns)  # the stream's position at the last comparison of chains, and when
        self._leaving_ns: int | None = None
        self._left_ns: int | None = None
        player.events += first_seeds(self._follower.stream)
        self._catch_up()

    def receive(self, reply: Struct, now_ns: int) -> None:
        """Raises ChainError."""
        match reply:
            case frames.Links(links):
                for link in links:
                    for entry in self._feed.add(link, now_ns):
                        self._follow(*entry, now_ns)
                        if self.end_reason is not None:
                            return
            case frames.Previews(messages) if self._left_ns is None:
                for message in messages:
                    self._preview(message)
            case frames.Head():
                self._feed.hear(reply, now_ns)
                self._silent = reply.silent
                self._player.automatic_delay.measure(self._feed.rtt_ns // MS_NS, reply.typical_rtt_ms)

    def poll(self, now_ns: int) -> int:
        feed, deadlines = self._feed, []
        if self._seat is not None and self._notes is not None:
            if self._seat in self._tip.roster:
                deadlines += self._speak(self._seat, self._notes, now_ns)
            self._vouch(now_ns)
        wish = self._wish
        if self._player.leaving:
            self._leave(now_ns)
        if now_ns >= feed.sync_ns() or self._wish != wish:
            self.outgoing.append(encode(feed.sync(self._wish, now_ns)))
        if now_ns - feed.served_ns > self._settings.stall_timeout_ms * MS_NS:
            newest = self._follower.verifier.newest
            withheld = f"withholds the link after {newest.name if newest else 'the start'}"
            self.end_reason = f"the relay {withheld if feed.head > self._tip.position else 'does not answer'}"
        self._report(now_ns)
        return min([feed.sync_ns(), *filter(None, deadlines)])

    def sign_input(self, item: Input) -> Input:
        assert self._seat is not None
        beacon = self._follower.beacon
        item, message = self.inputs.sign(
            item, beacon.share(self._seat, self._seed) if beacon.awaits(self._seat) else b""
        )
        self._follower.verifier.trust_own(self._seat, message)
        return item

    @property
    def _is_current(self) -> bool:
        """Whether it is near enough to the newest link for what it says of ticks to be of use."""
        return self._feed.head - self._tip.position <= max(self._settings.tick_rate, 16)

    def _catch_up(self) -> None:
        tip, seat = self._tip, self._seat
        if tip.position == self._backlog and seat is not None:
            if tip.seats[seat : seat + 1] != [self._identity.public]:
                raise ChainError(f"it does not give this player seat {seat}")
            self._notes = NoteSender(self._identity, tip.session, self._player.outbox, tip.next_items[seat])

    def _follow(self, link: Link, header: Header, extras: Extras, now_ns: int) -> None:
        follower, tip, player, seat = self._follower, self._tip, self._player, self._seat
        seen = follower.verifier.previewed(link.number)
        events = follower.follow(link, header, extras)
        if self._left_ns is not None:  # a leaver's stream stops where its last checkpoint does
            self._await_last_checkpoint(extras)
            return
        if link.inputs is not None:
            slots = dict(zip(tip.roster, link.inputs, strict=True))
            if self._is_current:
                for sender, message in slots.items():
                    if message and message != seen.get(sender):
                        self._show(sender, message)
            self.last_tick = link.number
            if seat is not None and self._notes is not None:
                self.inputs.settle(link.number, slots.get(seat, b""))
                player.automatic_delay.observe(missed=slots.get(seat) == b"")
        player.events += events
        player.events += [
            problem for sender, problem in follower.ledger.problems if sender == seat and self._notes
        ]
        follower.ledger.problems.clear()
        if link.inputs is not None:
            player.events.append(seed_ahead(follower.stream))

        if extras.ask is not None:
            self._asked_at, self._vouch_ns = extras.position, now_ns
        for note in extras.notes:
            if note.seat == seat and self._notes is not None and not self._notes.settle(note, now_ns):
                self.end_reason = "another node with this key has taken the seat"
        if seat in extras.left and self._wish == frames.LEAVE and self._notes is not None:
            self._left_ns = now_ns
        self.end_reason = self.end_reason or tip.end
        self._catch_up()

    def _await_last_checkpoint(self, extras: Extras) -> None:
        checkpoint = extras.checkpoint
        if checkpoint is not None:
            self._player.events.append(Checkpointed(checkpoint))
        if checkpoint is not None or extras.ask is not None or extras.end is not None:
            self.end_reason = "left"

    def _preview(self, message: bytes) -> None:
        tick = input_tick(message)
        if is_input(message) and tick >= self._tip.ticks and self._follower.ledger.schedule.accepts(tick):
            sender = self._follower.verifier.preview(message)
            if sender is not None:
                self._show(sender, message)

    def _show(self, sender: int, message: bytes) -> None:
        payload = self._rules.clean(input_parts(message)[1])
        self._player.events.append(Provisional(input_tick(message), sender, input_status(message), payload))

    def _due_ns(self, tick: int) -> int | None:
        due_ns, offset_ns = self._follower.ledger.schedule.due_ns(tick), self._feed.offset_ns
        return None if due_ns is None or offset_ns is None else due_ns - offset_ns

    def _speak(self, seat: int, notes: NoteSender, now_ns: int) -> list[int | None]:
        """Send what is due, and return when more may be."""
        input_ns = None
        if self._settings.tick_rate and self._is_current:
            input_ns = self._player.send_due_inputs(seat, now_ns, self._due_ns, self._tip.ticks)
        self._answer_beacon(seat, now_ns, has_inputs=input_ns is not None)
        self._compare_chains(now_ns)
        rtt_ns = self._feed.rtt_ns
        self.outgoing += self.inputs.frames(now_ns, rtt_ns) + notes.frames(now_ns, rtt_ns)
        return [input_ns, notes.due_ns(rtt_ns), self._share[1]]

    def _answer_beacon(self, seat: int, now_ns: int, *, has_inputs: bool) -> None:
        beacon = self._follower.beacon
        round, note_ns = self._share
        if not beacon.awaits(seat):
            note_ns = None
        elif round != beacon.round:
            round, note_ns = beacon.round, now_ns + (self._feed.rtt_ns + SHARE_PATIENCE_NS) * has_inputs
        if note_ns is not None and note_ns <= now_ns:
            note_ns = None
            self._player.outbox.add(cast(Item, Share(beacon.share(seat, self._seed))))
        self._share = (round, note_ns)

    def _compare_chains(self, now_ns: int) -> None:
        """Show the others a link as it came here. If they got another, they hold proof against the relay."""
        position, newest = self._follower.stream.point.position, self._follower.verifier.newest
        last_position, last_ns = self._compared
        if position != last_position and now_ns - last_ns >= COMPARE_INTERVAL_NS:
            self._compared = (position, now_ns)
            self._player.outbox.add(cast(Item, newest))

    def _vouch(self, now_ns: int) -> None:
        statement = self._follower.asked
        if statement is not None and now_ns >= self._vouch_ns and self._is_current:
            self._vouch_ns = now_ns + self._feed.rtt_ns + frames.HEARTBEAT_NS
            self.outgoing.append(
                encode(frames.Vouch(self._asked_at, statement, self._identity.sign(statement.digest)))
            )

    def _leave(self, now_ns: int) -> None:
        player, clock = self._player, self._player.input_clock
        if self._leaving_ns is None:
            self._leaving_ns = now_ns
        waited_ns = now_ns - self._leaving_ns
        has_inputs = not clock.is_idle or self.inputs.has_commands or clock.last_fresh_tick >= self._tip.ticks
        is_flushed = player.outbox.is_empty and not (has_inputs and not self._follower.ledger.state.paused)
        if is_flushed or waited_ns > LEAVE_FLUSH_NS:
            self._wish = frames.LEAVE
        if self._left_ns is not None:
            is_over = now_ns - self._left_ns > LEAVE_SIGNING_NS + self._feed.rtt_ns
        else:
            is_out = self._seat is None or (self._notes is not None and self._seat not in self._tip.roster)
            is_over = (
                is_out and self._wish == frames.LEAVE
            ) or now_ns - self._feed.served_ns > LEAVE_FLUSH_NS
        if is_over or waited_ns > LEAVE_LIMIT_NS:
            self.end_reason = "left"

    def _report(self, now_ns: int) -> None:
        is_stalled = now_ns - self._feed.served_ns > STALLED_AFTER_NS
        missing = tuple(seat for seat in self._silent if seat != self._seat)
        if self._status is None or self._status[0] != (is_stalled, missing) or now_ns >= self._status[1]:
            self._status = ((is_stalled, missing), now_ns + STATUS_INTERVAL_NS)
            rtt_ms = round(self._feed.rtt_ns / MS_NS, 1) if self._feed.offset_ns is not None else None
            links = tuple(
                LinkStatus(seat, "relay", rtt_ms) for seat in self._tip.roster if seat != self._seat
            )
            self._player.events.append(Status("stalled" if is_stalled else "relay", missing, links))
