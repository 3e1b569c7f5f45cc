"""What the relay holds between arrival and the next link: inputs of open ticks, and notes in order.

Signatures are checked here as clients will check them, so that no player can spoil the chain.
"""

from collections import defaultdict, deque
from typing import cast

from meshnode.buckets import Buckets
from meshnode.relayfallback.chain.links import (
    FOLLOWS,
    MAX_NOTE_BYTES,
    Note,
    NoteBatch,
    input_flags,
    input_signer,
    input_tick,
    is_input,
    note_digest,
    read_note,
)
from meshnode.relayfallback.chain.verifier import Tip
from meshnode.ticks.items import Input, Pause, Post, Ready
from meshnode.ticks.records import count_messages
from meshnode.ticks.rules import InputRules
from meshnode.ticks.schedule import Schedule
from meshnode.ticks.state import LedgerState, SeatState
from meshnode.trust.identity import recover
from meshnode.trust.terms import Settings

MAX_NOTES_IN_FLIGHT = 256
MAX_ITEMS_PER_S = 200_000  # of one player, counting each message: tiny ones cost every client the most
MAX_EARLY_NOTE_BYTES = 6 << 20  # of one player, waiting for a note that was lost


class _Unread:
    """The input rules of a relay: it changes no input, and cannot move one to a later tick."""

    def clean(self, payload: bytes) -> bytes:
        return payload

    def carried(self, payload: bytes) -> bytes:
        return b""


class Intake:
    def __init__(self, settings: Settings, tip: Tip) -> None:
        self.state = LedgerState(b"")
        self.schedule = Schedule(settings, cast(InputRules, _Unread()), self.state)
        self.queue: deque[tuple[Note, NoteBatch]] = deque()
        self._tip = tip
        self._has_ticks = bool(settings.tick_rate)
        self._waits = settings.late == "wait"
        self._item_rates = Buckets(MAX_ITEMS_PER_S, MAX_ITEMS_PER_S)
        self._next_items: dict[int, int] = {}  # where that is ahead of the chain
        self._early: defaultdict[int, dict[int, tuple[Note, NoteBatch]]] = defaultdict(dict)
        self.seat(tip.roster, awaited=True)

    def seat(self, joined: tuple[int, ...], *, awaited: bool = False) -> None:
        """Follow the chain's roster. A joiner is awaited once its first input has come in time."""
        for seat in joined:
            player = self.state.seats.setdefault(seat, SeatState(self._tip.seats[seat], b""))
            player.awaited = awaited or self._waits
            player.strikes = int(not player.awaited)
        if self._waits and not set(self.state.roster) <= set(self._tip.roster):
            self.state.origin_ns = None  # the ticks that waited close at once, and the next is due then
        self.state.roster = self._tip.roster

    def add_inputs(self, seat: int, messages: list[bytes], now_ns: int) -> list[tuple[int, bytes]]:
        """Those that are the first for an open tick, each behind its tick."""
        state, tip, added = self.state, self._tip, []
        player = state.seats[seat]
        for message in messages:
            tick, newest = input_tick(message), player.newest_input
            if tick < state.next_tick:
                if tick > newest:  # too late to count, but it may show that its sender keeps up again
                    self.schedule.add_input(seat, Input(tick, False, b""), now_ns)
            elif (
                seat not in state.inputs.get(tick, ())
                and self.schedule.accepts(tick)
                and is_input(message)
                and input_signer(tip.session, message) == tip.seats[seat]
            ):
                player.newest_input = tick - 1  # the schedule expects a sender's inputs in order
                self.schedule.add_input(seat, Input(tick, False, message), now_ns)
                player.newest_input = max(newest, tick)
                added.append((tick, message))
        return added

    def awaits_input(self) -> bool:
        """Whether the next tick still lacks an input that it would wait for."""
        state = self.state
        given = state.inputs.get(state.next_tick, ())
        for seat in state.roster:  # noqa: SIM110 (a generator would triple the cost, at every input)
            if seat not in given and state.seats[seat].awaited:
                return True
        return False

    def slots(self, messages: tuple[bytes, ...]) -> list[bytes]:
        """The next tick's inputs, less those that follow one that is not in the chain."""
        tip = self._tip
        return [
            b"" if message and input_flags(message) & FOLLOWS and seat not in tip.present else message
            for seat, message in zip(tip.roster, messages, strict=True)
        ]

    def add_note(self, seat: int, note: Note, now_ns: int) -> bool:
        """True if a note that starts or stops the tick clock has come into the queue."""
        tip, early, batch = self._tip, self._early[seat], read_note(note)
        expected = self._next_items.get(seat, tip.next_items[seat])
        if batch is None or batch.first < expected or batch.first in early:
            return False
        if batch.first > expected and (
            len(early) >= MAX_NOTES_IN_FLIGHT
            or sum(len(each.batch) for each, _ in early.values()) + len(note.batch) > MAX_EARLY_NOTE_BYTES
        ):
            return False
        items = sum(count_messages(item.packed) if isinstance(item, Post) else 1 for item in batch.items)
        if not self._item_rates.take(seat, now_ns, items):
            return False
        if recover(note_digest(tip.session, note.batch), note.signature) != tip.seats[seat]:
            return False
        early[batch.first] = (note, batch)
        is_urgent = False
        while expected in early:
            note, batch = early.pop(expected)
            note.seat, note.time_ns = seat, now_ns
            self.queue.append((note, batch))
            expected = self._next_items[seat] = expected + len(batch.items)
            is_urgent |= any(isinstance(item, Pause | Ready) for item in batch.items)
        return is_urgent

    def forget_early_notes(self, seat: int) -> None:
        self._early.pop(seat, None)

    def take_notes(self) -> tuple[tuple[Note, ...], list[NoteBatch]]:
        """As many as fit one link, at times that ascend."""
        notes: list[Note] = []
        batches, room, time_ns = [], MAX_NOTE_BYTES, self._tip.time_ns
        while self.queue and len(self.queue[0][0].batch) <= room and len(notes) < MAX_NOTES_IN_FLIGHT:
            note, batch = self.queue.popleft()
            time_ns = note.time_ns = max(note.time_ns, time_ns + 1)
            room -= len(note.batch)
            notes.append(note)
            batches.append(batch)
            self.obey(note.seat, batch)
        return tuple(notes), batches

    def obey(self, seat: int, batch: NoteBatch) -> None:
        state = self.state
        for item in batch.items:
            if isinstance(item, Ready):
                state.seats[seat].ready = True
            elif isinstance(item, Pause) and item.paused != state.paused and self._has_ticks:
                state.paused, state.origin_ns = item.paused, None
