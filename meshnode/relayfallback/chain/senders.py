"""A client's inputs and notes, from their signing until the chain holds them."""

from collections import deque
from itertools import islice

from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.intake import MAX_NOTES_IN_FLIGHT
from meshnode.relayfallback.chain.links import (
    FOLLOWS,
    HAS_SHARE,
    IS_REPEAT,
    Note,
    encode,
    input_flags,
    note_digest,
    sign_input,
)
from meshnode.ticks.inputclock import with_carried
from meshnode.ticks.items import Input
from meshnode.ticks.outbox import Outbox
from meshnode.ticks.rules import InputRules
from meshnode.trust.identity import Identity
from meshnode.units import MS_NS

REDUNDANT_INPUTS = 2  # earlier ones ride with each new input, so that a lost packet costs one tick's wait
RESENT_NOTES = 32
NOTE_INTERVAL_NS = MS_NS  # a busy sender's items share a signature
NOTE_PATIENCE_NS = 60 * MS_NS


class InputSender:
    """The relay cannot move a late input, so its commands are signed again here for a later tick.

    While commands are on their way, later inputs are marked `FOLLOWS`. One empty slot then voids every
    input sent since, which keeps commands in order, and lets none be chained twice.
    """

    def __init__(self, identity: Identity, session: bytes, rules: InputRules) -> None:
        self._identity = identity
        self._session = session
        self._rules = rules
        self._open: dict[int, bytes] = {}  # tick -> message, oldest first
        self._carried: dict[int, bytes] = {}  # the commands of those that have any
        self._missed: deque[bytes] = deque()
        self._unsent = 0
        self._resend_ns = 0

    @property
    def has_commands(self) -> bool:
        return bool(self._carried or self._missed)

    @property
    def backlog(self) -> int:
        return len(self._missed)

    def sign(self, item: Input, share: bytes) -> tuple[Input, bytes]:
        if self._missed:
            item = Input(item.tick, False, with_carried(self._rules, self._missed, item.payload))
        flags = IS_REPEAT * item.repeated | HAS_SHARE * bool(share) | FOLLOWS * bool(self._carried)
        message = sign_input(self._identity, self._session, item.tick, bytes([flags]) + share + item.payload)
        self._open[item.tick] = message
        self._unsent += 1
        if not item.repeated and (carried := self._rules.carried(item.payload)):
            self._carried[item.tick] = carried
        return item, message

    def settle(self, tick: int, slot: bytes) -> None:
        """Take this player's slot of a final tick."""
        message, carried = self._open.pop(tick, None), self._carried.pop(tick, b"")
        self._resend_ns = 0
        if message is None or message == slot:
            return
        missed = [carried]
        while not slot and (tick := tick + 1) in self._open and input_flags(self._open[tick]) & FOLLOWS:
            missed.append(self._carried.pop(tick, b""))
        self._missed.extendleft(filter(None, reversed(missed)))

    def frames(self, now_ns: int, rtt_ns: int) -> list[bytes]:
        """New inputs, or all open ones while no tick closes."""
        is_stuck = 0 < self._resend_ns <= now_ns
        if is_stuck or not self._resend_ns:
            self._resend_ns = now_ns + rtt_ns + frames.HEARTBEAT_NS
        if not (is_stuck or self._unsent):
            return []
        newest = list(
            islice(reversed(self._open.values()), None if is_stuck else self._unsent + REDUNDANT_INPUTS)
        )
        if not is_stuck and sum(map(len, newest)) > frames.DATAGRAM_BYTES:
            del newest[self._unsent :]
        self._unsent = 0
        return [encode(frames.Inputs(chunk)) for chunk in frames.chunks(reversed(newest))]


class NoteSender:
    def __init__(self, identity: Identity, session: bytes, outbox: Outbox, first_item: int) -> None:
        """`first_item` is where the chain's count of this seat's items stands."""
        self._identity = identity
        self._session = session
        self._outbox = outbox
        self._first_item = first_item
        self._flying: deque[tuple[int, bytes, bytes]] = deque()  # (items up to its end, signature, frame)
        self._moved_ns = 0
        self._retries = 0
        self._next_note_ns = 0

    def settle(self, note: Note, now_ns: int) -> bool:
        """Take one of this seat's notes from the chain. False if this process did not send it."""
        if not self._flying or self._flying[0][1] != note.signature:
            return False
        end, _, _ = self._flying.popleft()
        self._outbox.settle(end)
        self._moved_ns, self._retries = now_ns, 0
        return True

    def due_ns(self, rtt_ns: int) -> int | None:
        return self._next_note_ns if self._has_next else self._resend_ns(rtt_ns)

    @property
    def _has_next(self) -> bool:
        return self._outbox.has_unsent and len(self._flying) < MAX_NOTES_IN_FLIGHT

    def _resend_ns(self, rtt_ns: int) -> int | None:
        if not self._flying:
            return None
        wait_ns = rtt_ns + NOTE_PATIENCE_NS + len(self._flying[0][2]) * frames.SLOWEST_BYTE_NS
        return self._moved_ns + (wait_ns << min(self._retries, 3))

    def frames(self, now_ns: int, rtt_ns: int) -> list[bytes]:
        due = []
        resend_ns = self._resend_ns(rtt_ns)
        if resend_ns is None:
            self._moved_ns = now_ns
        elif resend_ns <= now_ns:
            first, *rest = (frame for _, _, frame in islice(self._flying, RESENT_NOTES))
            due = [first, *(frame for frame in rest if len(frame) <= frames.DATAGRAM_BYTES)]
            self._moved_ns, self._retries = now_ns, self._retries + 1
        if self._has_next and now_ns >= self._next_note_ns:
            self._next_note_ns = now_ns + NOTE_INTERVAL_NS
            batch = self._outbox.take()
            end = batch.first + len(batch.items)
            batch.first += self._first_item
            encoded = encode(batch)
            note = Note(encoded, self._identity.sign(note_digest(self._session, encoded)))
            due.append(encode(frames.Submit(note)))
            self._flying.append((end, note.signature, due[-1]))
        return due
