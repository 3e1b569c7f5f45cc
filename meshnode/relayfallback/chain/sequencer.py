"""The relay's state machine for one match. It does no I/O but through its log, and reads no clock.

Its host calls `receive` and `poll`, commits the store, and only then sends `outgoing`. Whatever anyone
has seen is therefore on disk, and a sequencer built on the same log goes on from the last link.
"""

import os
from collections.abc import Callable

import msgspec

from meshnode.buckets import Buckets
from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.attendance import Attendance
from meshnode.relayfallback.chain.audience import MAX_CLIENTS, Client
from meshnode.relayfallback.chain.beacon import ROUND_PATIENCE_NS
from meshnode.relayfallback.chain.links import MALFORMED, encode
from meshnode.relayfallback.chain.store import Log
from meshnode.relayfallback.chain.writer import NO_CHANGES, Changes, Writer
from meshnode.trust.checkpoint import Charter, founding_digest
from meshnode.trust.identity import Identity, recover
from meshnode.trust.terms import Genesis, Terms
from meshnode.units import MS_NS, NEVER_NS, SECOND_NS

MAX_STORED_BYTES = 1 << 30
MAX_REQUESTS_PER_S = 3000  # of one client, where each input counts as one
HELLO_REQUESTS = 50  # a new process may ask for history at once
REVIEW_NS = 100 * MS_NS
NOTE_WAIT_NS = 20 * MS_NS  # for a tick to ride in, before a note gets an interlude
PREVIEW_WAIT_NS = 2 * MS_NS  # inputs that arrive together go on in one frame
PREVIEW_GAIN_NS = 8 * MS_NS  # an input waits for its tick if that is expected within half a video frame
BUSY_PREVIEW_GAIN_NS = 20 * MS_NS  # a busy relay keeps its time for ticks
LINGER_NS = 2 * SECOND_NS  # for the last checkpoint, and for clients to fetch the last link
MAX_LINGER_NS = 60 * SECOND_NS


class Sequencer:
    def __init__(
        self,
        terms: Terms,
        relay: Identity,
        log: Log,
        *,
        entropy: Callable[[int], bytes] = os.urandom,
        max_stored_bytes: int = MAX_STORED_BYTES,
    ) -> None:
        self.outgoing: list[tuple[bytes, bytes]] = []
        self.ended = False
        self.is_busy = False  # set by the host
        if log.charter is None:
            self._genesis = Genesis(terms, (b"",) * terms.founders, entropy(32))
            self._founding = [b""] * terms.founders
        else:
            charter = msgspec.msgpack.decode(log.charter, type=Charter)
            self._genesis, self._founding = charter.genesis, list(charter.signatures)
        self._settings = self._genesis.terms.settings
        self._log = log
        self._is_torn = not log.claim()
        self.max_stored_bytes = max_stored_bytes
        self._writer = Writer(self._genesis, relay, log)
        self._tip, self._intake = self._writer.tip, self._writer.intake
        self._clients: dict[bytes, Client] = {}
        self._budgets = Buckets(MAX_REQUESTS_PER_S, MAX_REQUESTS_PER_S)
        self._previews: list[tuple[int, int, bytes]] = []  # (tick, seat, input)
        self._attendance = Attendance(self._settings, self._writer)
        self._ending: tuple[str, int] | None = None  # why, and since when

        # Times are the chain's: from the start of the match, less any time that the relay was down.
        self._epoch_ns: int | None = None
        self._now_ns = self._heard_ns = self._tip.time_ns
        self._review_ns = 0
        self._link_by_ns = self._previews_by_ns = NEVER_NS
        self._ticked_ns = 0
        self._origin_ns: int | None = None  # as last announced

    @property
    def stored_bytes(self) -> int:
        return self._writer.stored_bytes

    @property
    def players(self) -> set[bytes]:
        return {self._tip.seats[seat] for seat in self._tip.roster}

    def receive(self, peer: bytes, frame: bytes, now_ns: int, *, may_play: bool = True) -> int:
        """Take a frame from a client that has proved its key. Without `may_play` it gets no open seat.

        Returns a time by which to poll, if that is sooner than the last poll asked for.
        """
        epoch_ns, tip = self._set_time(now_ns), self._tip
        try:
            request = frames.decode_request(frame)
        except MALFORMED:
            return NEVER_NS
        client = self._clients.get(peer) or self._admit(peer)
        if client is None or not self._budgets.take(peer, self._now_ns, _cost(request)):
            return now_ns
        client.heard_ns = self._heard_ns = self._now_ns
        seat = tip.seats.index(peer) if peer in tip.seats else None
        plays = seat in tip.roster and tip.end is None
        match request:
            case frames.Inputs() if seat is not None and plays and self._log.charter is not None:
                self._take_inputs(seat, request.messages)
                if self._intake.awaits_input():
                    return epoch_ns + self._previews_by_ns
            case frames.Hello() if seat is None and not may_play:
                self._greet(peer, None, frames.Hello(spectate=True))
            case frames.Hello():
                self._greet(peer, seat, request)
            case _ if self._log.charter is None:
                pass
            case frames.Submit(note) if seat is not None and plays:
                if self._intake.add_note(seat, note, self._now_ns):
                    self._flush_notes()  # no tick may close between a pause and its link
            case frames.Sync():
                self._sync(client, request)
            case frames.Vouch():
                self._writer.collector.add(peer, request)
        return now_ns

    def poll(self, now_ns: int) -> int:
        """Do what is due, and return when to be called again at the latest."""
        epoch_ns = self._set_time(now_ns)
        if self._now_ns >= self._review_ns:
            self._review_ns = self._now_ns + REVIEW_NS
            self._review()
        if self._log.charter is None or self._tip.end is not None or self._is_torn:
            return epoch_ns + self._review_ns
        intake = self._intake
        if self._attendance.is_held or not self._tip.roster:
            intake.state.origin_ns = None
        else:
            intake.state.time_ns = self._now_ns
            for record in intake.schedule.close_ticks():
                self._seal(intake.slots(record.payloads))
                self._ticked_ns = self._now_ns
                self._previews = [each for each in self._previews if each[0] >= self._tip.ticks]
                if not self._previews:
                    self._previews_by_ns = NEVER_NS
        if intake.queue or self._writer.collector.ready or self._writer.wants_checkpoint(self._now_ns):
            wait_ns = 0 if intake.state.origin_ns is None else NOTE_WAIT_NS
            self._link_by_ns = min(self._link_by_ns, self._now_ns + wait_ns)
        if self._now_ns >= self._link_by_ns or intake.state.origin_ns != self._origin_ns:
            self._seal()
            self._flush_notes()
        if self._now_ns >= self._previews_by_ns:
            self._send_previews()
        deadline_ns = intake.schedule.deadline_ns(intake.state.next_tick)
        closing_ns = NEVER_NS if deadline_ns is None else deadline_ns + 1
        return epoch_ns + min(self._review_ns, self._link_by_ns, self._previews_by_ns, closing_ns)

    def _set_time(self, now_ns: int) -> int:
        if self._epoch_ns is None:
            self._epoch_ns = now_ns - self._now_ns
        self._now_ns = now_ns - self._epoch_ns
        return self._epoch_ns

    def _send(self, key: bytes, frame: msgspec.Struct) -> None:
        self.outgoing.append((key, encode(frame)))

    def _admit(self, peer: bytes) -> Client | None:
        if self._is_torn:
            self._send(peer, frames.Refusal("its machine went down, and may have lost the newest ticks"))
        elif len(self._clients) >= MAX_CLIENTS and peer not in self._tip.seats:
            self._send(peer, frames.Refusal(f"the match has {MAX_CLIENTS} clients, which is the limit"))
        else:
            self._clients[peer] = Client(peer, self._now_ns)
        return self._clients.get(peer)

    def _greet(self, key: bytes, seat: int | None, hello: frames.Hello) -> None:
        tip = self._tip
        client = self._clients[key] = Client(key, self._now_ns)
        client.wish = frames.WATCH if hello.spectate else frames.PLAY
        greeted = [key]
        if self._log.charter is None:
            is_founder = seat is not None and seat < len(self._founding)
            if (
                seat is not None
                and is_founder
                and recover(founding_digest(self._genesis), hello.signature) == key
            ):
                self._founding[seat] = hello.signature
            if all(self._founding):
                self._begin()
                greeted = list(self._clients)
        elif seat is not None:
            # The new process numbers its notes from where the chain stands, so the old one's must be settled.
            self._flush_notes()
            self._intake.forget_early_notes(seat)
        elif not hello.spectate:
            if len(tip.seats) == tip.max_seats or not tip.roster or tip.end is not None:
                self._send(key, frames.Refusal("the match has no free seat"))
                return
            self._seal(changes=Changes(seated=(key,)))
        welcome = frames.Welcome(encode(self._genesis), tuple(self._founding), tuple(tip.seats), tip.position)
        for each in greeted:
            self._send(each, welcome)

    def _begin(self) -> None:
        """Store the charter, and set the chain's time to zero, however long the founders took."""
        self._log.begin(encode(Charter(self._genesis, tuple(self._founding))))
        self._epoch_ns = (self._epoch_ns or 0) + self._now_ns
        self._now_ns = self._heard_ns = self._review_ns = 0
        self._budgets = Buckets(MAX_REQUESTS_PER_S, MAX_REQUESTS_PER_S)
        for client in self._clients.values():
            client.heard_ns = 0

    def _sync(self, client: Client, sync: frames.Sync) -> None:
        if client.wish not in (sync.wish, frames.LEAVE):  # an overtaken heartbeat does not undo a leave
            client.wish, self._review_ns = sync.wish, 0
        if self._attendance.is_held:
            self._review_ns = 0
        position, typical_rtt_ms = self._tip.position, self._intake.schedule.typical_rtt_ms
        self._send(
            client.key,
            frames.Head(position, sync.sent_ns, self._now_ns, typical_rtt_ms, self._attendance.silent),
        )
        if history := client.sync(sync, position, self._log, self._now_ns):
            self.outgoing.append((client.key, history))

    def _take_inputs(self, seat: int, messages: list[bytes]) -> None:
        gain_ns = BUSY_PREVIEW_GAIN_NS if self.is_busy else PREVIEW_GAIN_NS
        for tick, message in self._intake.add_inputs(seat, messages, self._now_ns):
            self._previews.append((tick, seat, message))
            ticks_ahead = tick - self._tip.ticks + 1
            wait_ns = self._ticked_ns + ticks_ahead * SECOND_NS // self._settings.tick_rate - self._now_ns
            wait_ns = PREVIEW_WAIT_NS + (wait_ns if 0 < wait_ns <= gain_ns else 0)
            self._previews_by_ns = min(self._previews_by_ns, self._now_ns + wait_ns)

    def _send_previews(self) -> None:
        tip, previews = self._tip, self._previews
        self._previews, self._previews_by_ns = [], NEVER_NS
        for seat in tip.roster:
            messages = [message for _, sender, message in previews if sender != seat]
            if messages and seat not in self._attendance.silent:
                for chunk in frames.chunks(messages):
                    self._send(tip.seats[seat], frames.Previews(chunk))

    def _review(self) -> None:
        tip, now_ns, attendance = self._tip, self._now_ns, self._attendance
        stall_ns = self._settings.stall_timeout_ms * MS_NS
        self._clients = {
            key: client
            for key, client in self._clients.items()
            if now_ns - client.heard_ns < MAX_LINGER_NS or key in tip.seats
        }
        if self._log.charter is None or self._is_torn:
            self.ended = now_ns - self._heard_ns > max(stall_ns, MAX_LINGER_NS)
        elif tip.end is not None:
            self.ended = now_ns - self._heard_ns > LINGER_NS or now_ns - tip.time_ns > MAX_LINGER_NS
        elif not tip.roster:
            self._ending = self._ending or ("every player has left", now_ns)
            reason, since_ns = self._ending
            if not self._writer.collector.history.roster or now_ns - since_ns > LINGER_NS:
                self._change(Changes(end=reason))
        elif self.stored_bytes > self.max_stored_bytes:
            self._ending = (
                f"the match has filled the {self.max_stored_bytes} bytes that the relay stores",
                now_ns,
            )
            self._change(Changes(leavers=tip.roster))
        else:
            self._change(attendance.review(self._clients, now_ns))
            if now_ns - attendance.attended_ns > stall_ns:
                self._change(Changes(end="the relay has heard no player for the stall timeout"))

    def _change(self, changes: Changes) -> None:
        if changes != NO_CHANGES:
            self._flush_notes()  # while their senders are still seated
            self._seal(changes=changes)

    def _flush_notes(self) -> None:
        while self._intake.queue:
            self._seal()

    def _seal(self, inputs: list[bytes] | None = None, changes: Changes = NO_CHANGES) -> None:
        now_ns, position = self._now_ns, self._tip.position
        # Notes may open a round of the beacon, and only a later link can time it out.
        self._link_by_ns = now_ns + ROUND_PATIENCE_NS + MS_NS if self._intake.queue else NEVER_NS
        frame = frames.encode_links([self._writer.write(now_ns, inputs, changes)])
        self._origin_ns = self._intake.state.origin_ns
        for key, client in self._clients.items():
            if now_ns - client.heard_ns < SECOND_NS and client.takes(position, len(frame), now_ns):
                self.outgoing.append((key, frame))
        if not self._tip.roster:
            self._review_ns = 0


def _cost(request: msgspec.Struct) -> int:
    if isinstance(request, frames.Inputs):
        return len(request.messages) or 1
    return HELLO_REQUESTS if isinstance(request, frames.Hello) else 1
