"""Guesses at the ticks that are not final yet, from all that has been heard of them."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from meshnode.game.reader import Reader, encode_input
from meshnode.game.tick import Facts, Input, Tick
from meshnode.inputs import rules_for, schema_for
from meshnode.ticks.inputclock import MAX_QUEUED_INPUTS
from meshnode.ticks.notices import Clock, Provisional, Seed
from meshnode.ticks.records import FRESH, MISSING, REPEATED
from meshnode.trust.terms import Terms
from meshnode.units import SECOND_NS

# From a seat's last known input and its age in ticks, to controls or a payload.
Predictor = Callable[[Input, int], Mapping[str, Any] | bytes]

UNKNOWN_SEED = bytes(range(32))


class Prediction:
    def __init__(self, terms: Terms, seat: int | None, reader: Reader, predictor: Predictor | None) -> None:
        self.present_tick = -1  # the one that the player should see now
        self._tick_rate = terms.settings.tick_rate
        self._rules = rules_for(terms.settings.schema)
        self._schema = schema_for(terms.settings.schema)
        self._seat = seat
        self._reader = reader
        self._predictor = predictor
        self._heard: dict[int, dict[int, Input]] = {}
        self._seeds: dict[int, bytes] = {}
        self._unsent: deque[bytes] = deque(maxlen=MAX_QUEUED_INPUTS)  # as the node queues them
        self._next_tick = 0
        self.start_after(-1, range(terms.founders))

    def start_after(self, tick: int, players: Iterable[int]) -> None:
        inputs = self._reader.absent()
        for seat in players:
            inputs[seat] = self._reader.input(seat, REPEATED, b"")
        self._final_tick, self._final_inputs = tick, tuple(inputs)

    def give(self, payload: bytes) -> None:
        """The local player's input for the next tick, which shows before the node has even sent it."""
        gathered = self._rules.gather(self._unsent[-1], payload) if self._unsent else None
        if gathered is None:
            self._unsent.append(payload)
        else:
            self._unsent[-1] = gathered

    def hear(self, event: Clock | Provisional | Seed) -> None:
        if isinstance(event, Clock):
            self._next_tick = event.next_tick
            self.present_tick = max(self.present_tick, event.next_tick - event.input_delay)
        elif isinstance(event, Seed):
            if event.tick > self._final_tick:
                self._seeds[event.tick] = event.seed
        else:
            if event.player == self._seat and event.status == FRESH and self._unsent:
                self._unsent.popleft()
            if event.tick > self._final_tick:
                heard = self._reader.input(event.player, event.status, event.payload)
                self._heard.setdefault(event.tick, {})[event.player] = heard

    def settle(self, facts: Facts) -> None:
        self._final_tick, self._final_inputs = facts.number, facts.inputs
        self._heard.pop(facts.number, None)
        self._seeds.pop(facts.number, None)

    def guesses(self, last_tick: int) -> list[Facts]:
        """For each tick after the newest final one, up to `last_tick`."""
        known = list(self._final_inputs)
        known_at = [self._final_tick] * len(known)
        order = tuple([each.player for each in known if each.present])
        inputs = [self._held(each) for each in known]
        guesses = []
        for number in range(self._final_tick + 1, last_tick + 1):
            heard = self._heard.get(number, {})
            if number == self._next_tick and self._unsent and self._seat is not None:
                heard = {self._seat: self._reader.input(self._seat, FRESH, self._unsent[0]), **heard}
            for seat in order:
                if seat in heard:
                    inputs[seat] = known[seat] = heard[seat]
                    known_at[seat] = number
                elif self._predictor and seat != self._seat:
                    inputs[seat] = self._custom(self._predictor(known[seat], number - known_at[seat]), seat)
                elif inputs[seat] is known[seat]:
                    inputs[seat] = self._held(known[seat])
            time_ns = number * SECOND_NS // self._tick_rate
            seed = self._seeds.get(number, UNKNOWN_SEED)
            guesses.append(Facts(number, time_ns, seed, tuple(inputs), order, False))
        return guesses

    def _held(self, last: Input) -> Input:
        if last.code == MISSING:
            return last
        return self._reader.input(last.player, REPEATED, self._rules.predict(last.payload))

    def _custom(self, guess: Mapping[str, Any] | bytes, seat: int) -> Input:
        controls, payload = (None, guess) if isinstance(guess, bytes) else (guess, None)
        return self._reader.input(seat, REPEATED, encode_input(self._schema, controls, None, payload, 0))


def still_stands(run: Tick, facts: Facts) -> bool:
    """Whether a step that was given `run` would have done just the same with `facts`."""
    guess = run.facts
    if facts.final and (
        run.finality_was_read
        or (run.order_was_read and guess.order != facts.order)
        or any((facts.joined, facts.left, facts.messages, facts.draws))
    ):
        return False
    if (run.seed_was_read and guess.seed != facts.seed) or len(guess.inputs) != len(facts.inputs):
        return False
    return guess.inputs == facts.inputs or all(map(_same_input, guess.inputs, facts.inputs))


def _same_input(guess: Input, other: Input) -> bool:
    return (
        guess.payload == other.payload
        and guess.present == other.present
        and (guess.code == other.code or not guess.status_was_read)
    )
