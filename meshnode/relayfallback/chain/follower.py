"""From verified links to a game's events, through the same ledger and stream as the mesh."""

from typing import cast

from msgspec.structs import replace

from meshnode.relayfallback.chain.beacon import Beacon
from meshnode.relayfallback.chain.links import (
    IS_REPEAT,
    Extras,
    Header,
    Link,
    NoteBatch,
    Share,
    input_flags,
    input_parts,
)
from meshnode.relayfallback.chain.verifier import ChainError, Verifier
from meshnode.ticks.items import Batch
from meshnode.ticks.ledger import Ledger, first_state
from meshnode.ticks.notices import Checkpointed, GameEvent, Seated
from meshnode.ticks.records import FRESH, REPEATED, RosterRecord, TickRecord
from meshnode.ticks.rules import InputRules
from meshnode.ticks.schedule import Schedule, announce
from meshnode.ticks.state import SeatState
from meshnode.ticks.stream import SPAN_SECONDS, Stream
from meshnode.trust.checkpoint import Checkpoint, RosterHistory, Statement, TrustError
from meshnode.trust.terms import Genesis


class _RelaySchedule(Schedule):
    """Closes a tick when the relay has, and at no other time."""

    def close_ticks(self) -> list[TickRecord]:
        return [self.close_next()] if self._state.next_tick in self._state.inputs else []


def input_status(message: bytes) -> int:
    return REPEATED if input_flags(message) & IS_REPEAT else FRESH


class Follower:
    def __init__(self, genesis: Genesis, rules: InputRules) -> None:
        settings, state = genesis.terms.settings, first_state(genesis)
        self.verifier = Verifier(genesis)
        self.tip = self.verifier.tip
        self.stream = Stream.start(genesis)
        self.ledger = Ledger(settings, rules, state, genesis.roster)
        self.ledger.schedule = _RelaySchedule(settings, rules, state)
        self.beacon = Beacon(state.beacon)
        self.asked: Statement | None = None  # what members should sign, until a checkpoint holds it
        self._history = RosterHistory(genesis)
        self._rules = rules
        self._rate = settings.tick_rate
        self._drawing: set[str] = set()  # the draws that were asked for before the open round

    def follow(self, link: Link, header: Header, extras: Extras) -> list[GameEvent]:
        """The events of the next link, which `verifier.open` has passed. Raises ChainError."""
        ledger, state = self.ledger, self.ledger.state
        batches = self.verifier.accept(link, header, extras)
        first_seat = len(self.tip.seats) - len(extras.seated)
        events: list[GameEvent] = [Seated(*each) for each in enumerate(extras.seated, first_seat)]
        if extras.checkpoint is not None:
            self._check_checkpoint(header, extras.checkpoint)
            events.append(Checkpointed(extras.checkpoint))
        for note, batch in zip(extras.notes, batches, strict=True):
            self._apply_note(note.seat, batch, note.time_ns)
        if extras.joined or extras.left:
            self._change_roster(extras.joined)
        if link.inputs is not None:
            if state.paused:
                raise ChainError(f"the relay closed {header.name} during a pause")
            self._apply_inputs(link.number, link.inputs)
        self._end_round(link, extras.time_ns)
        state.origin_ns, state.origin_tick = extras.due_ns if self._rate else None, state.next_tick

        events += map(self.stream.append, ledger.records)
        events += ledger.notices
        ledger.records.clear()
        ledger.notices.clear()
        if extras.ask is not None:
            self.asked = self._complete(header, extras.ask)
        return events

    def _apply_note(self, seat: int, batch: NoteBatch, time_ns: int) -> None:
        self.ledger.apply(
            seat, cast(Batch, batch), time_ns
        )  # it counts the chain's own items, and skips them
        for item in batch.items:
            if isinstance(item, Share):
                self.beacon.add(seat, item.share)

    def _change_roster(self, joined: tuple[int, ...]) -> None:
        state = self.ledger.state
        for seat in joined:
            state.seats.setdefault(seat, SeatState(self.tip.seats[seat], b""))
        state.roster = self.tip.roster
        if not self._rate and state.roster != state.announced:
            self.ledger.records.append(RosterRecord(*announce(state)))

    def _apply_inputs(self, tick: int, inputs: tuple[bytes, ...]) -> None:
        given = self.ledger.state.inputs[tick] = {}
        for seat, message in zip(self.tip.roster, inputs, strict=True):
            if message:
                share, payload = input_parts(message)
                given[seat] = (input_status(message), self._rules.clean(payload))
                if share:
                    self.beacon.add(seat, share)

    def _end_round(self, link: Link, time_ns: int) -> None:
        state, beacon = self.ledger.state, self.beacon
        renewed = beacon.close(state.roster, time_ns)
        for id, (sender, _) in state.draws.items():
            state.draws[id] = (sender, 0 if id in self._drawing else 1)
        self.ledger.end_round(time_ns, beacon.value, len(state.roster) if renewed else 0)
        # Half a second before the tick that carries a span key.
        for_span = link.inputs is not None and link.number % (SPAN_SECONDS * self._rate) == self._rate // 2
        if beacon.opened_ns is None and (state.draws or for_span):
            beacon.opened_ns, self._drawing = time_ns, set(state.draws)

    def _complete(self, header: Header, ask: Statement) -> Statement:
        """Fill in what the relay cannot know, since it reads no payload."""
        closing, point = ask.closing, self.stream.point
        seated = self.tip.members(self.tip.roster)
        if ask != self._history.statement(0, 0, bytes(32), closing) or (
            closing is not None and not set(closing.roster) <= set(seated)
        ):
            raise ChainError(f"{header.name} asks for a checkpoint of a false roster")
        return replace(ask, position=point.position, ticks=point.ticks, hash=point.hash)

    def _check_checkpoint(self, header: Header, checkpoint: Checkpoint) -> None:
        try:
            self._history.verify(checkpoint)
        except TrustError as error:
            raise ChainError(f"{header.name} holds a false checkpoint: {error}") from None
        if checkpoint.statement != self.asked:
            raise ChainError(f"{header.name} holds a checkpoint of another stream than this one")
        self._history.follow(checkpoint.statement)
        self.asked = None
