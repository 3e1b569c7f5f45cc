"""Turns what the game says, whenever it says it, into exactly one input per tick."""

from collections import deque
from typing import NamedTuple

from sortedcontainers import SortedDict

from meshnode.ticks.items import Input
from meshnode.ticks.rules import InputRules

MAX_AHEAD_SECONDS = 3
MAX_QUEUED_INPUTS = 4096


class _Given(NamedTuple):
    payload: bytes  # all that the game gave for one tick, so a tap within it is kept
    held: bytes  # what it held down last, which is what repeats


class InputClock:
    def __init__(self, rules: InputRules, tick_rate: int) -> None:
        self.next_tick = 0
        self.last_fresh_tick = -1
        self._rules = rules
        self._tick_rate = tick_rate
        self._named: SortedDict = SortedDict()  # tick -> _Given
        self._unnamed: deque[_Given] = deque()  # one per coming tick
        self._late: deque[bytes] = deque()  # commands whose tick had gone
        self._held = b""
        self._held_since_tick = -1

    @property
    def is_idle(self) -> bool:
        """Whether everything that the game gave has been sent."""
        return not (self._named or self._unnamed or self._late)

    def give(self, payload: bytes, tick: int | None) -> None:
        rules = self._rules
        if not self._tick_rate:
            raise ValueError("this session has no ticks (tick_rate is 0), so it takes no input")
        clean = rules.clean(payload)
        if len(self._unnamed) + len(self._late) >= MAX_QUEUED_INPUTS:
            raise ValueError(f"{MAX_QUEUED_INPUTS} inputs already wait for a tick, which is the limit")
        given = _Given(clean, rules.held(clean))
        if tick is None:
            if self._unnamed and (both := self._gather(self._unnamed[-1], given)):
                self._unnamed[-1] = both
            else:
                self._unnamed.append(given)
        elif tick < 0 or tick > self.next_tick + MAX_AHEAD_SECONDS * self._tick_rate:
            raise ValueError(
                f"tick {tick} is not between 0 and {MAX_AHEAD_SECONDS} s past the next tick, {self.next_tick}"
            )
        elif tick < self.next_tick:
            self._lapse(tick, given)
        elif both := self._gather(self._named[tick], given) if tick in self._named else given:
            self._named[tick] = both
        else:
            raise ValueError(f"tick {tick} already has an input, and both do not fit in one")

    def skip_to(self, tick: int) -> None:
        """The ticks before `tick` closed without this player."""
        while self._named and self._named.peekitem(0)[0] < tick:
            self._lapse(*self._named.popitem(0))
        self.next_tick = max(self.next_tick, tick)

    def emit(self) -> Input:
        """The input for `next_tick`, which then moves on."""
        rules, tick = self._rules, self.next_tick
        self.next_tick += 1
        given = self._unnamed.popleft() if self._unnamed else None
        if tick in self._named:
            named = self._named.pop(tick)
            both = self._gather(given, named) if given else named
            if given and not both:
                self._lapse(tick, given)
            given = both or named
        if given is None and not self._late:
            return Input(tick, True, self._held)
        payload = self._held
        if given:
            payload = rules.overlay(self._held, given.payload)
            self._held, self._held_since_tick = rules.overlay(self._held, given.held), tick
        self.last_fresh_tick = tick
        return Input(tick, False, with_carried(rules, self._late, payload))

    def _gather(self, earlier: _Given, later: _Given) -> _Given | None:
        payload = self._rules.gather(earlier.payload, later.payload)
        return None if payload is None else _Given(payload, self._rules.overlay(earlier.held, later.held))

    def _lapse(self, tick: int, given: _Given) -> None:
        if carried := self._rules.carried(given.payload):
            self._late.append(carried)
        if tick >= self._held_since_tick:
            self._held, self._held_since_tick = self._rules.overlay(self._held, given.held), tick


def with_carried(rules: InputRules, queue: deque[bytes] | list[bytes], payload: bytes) -> bytes:
    """`payload` with as much of the queue of earlier commands as fits, which leaves the queue.

    Order is kept: if any of the queue must wait, the payload's own commands queue behind it.
    """
    if not queue:
        return payload
    front = queue[0]
    del queue[0]
    while queue and (joined := rules.merge(front, queue[0])) is not None:
        front = joined
        del queue[0]
    if not queue and (whole := rules.merge(front, payload)) is not None:
        return whole
    if own := rules.carried(payload):
        queue.append(own)
    return rules.merge(front, rules.held(payload)) or front
