"""Turns what the game says, whenever it says it, into exactly one input per tick."""

from collections import deque

from sortedcontainers import SortedDict

from meshnode.ticks.items import Input
from meshnode.ticks.rules import InputRules

MAX_AHEAD_SECONDS = 3
MAX_QUEUED_INPUTS = 4096


class InputClock:
    def __init__(self, rules: InputRules, tick_rate: int) -> None:
        self.next_tick = 0
        self.last_fresh_tick = -1
        self._rules = rules
        self._tick_rate = tick_rate
        self._named: SortedDict = SortedDict()  # tick -> (payload, controls to hold after it)
        self._unnamed: deque[bytes] = deque()  # one per coming tick
        self._late: deque[bytes] = deque()  # commands whose tick had gone
        self._held = b""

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
        if tick is None:
            gathered = rules.gather(self._unnamed[-1], clean) if self._unnamed else None
            if gathered is None:
                self._unnamed.append(clean)
            else:
                self._unnamed[-1] = gathered
            self._held = rules.held(clean)
        elif tick < 0 or tick > self.next_tick + MAX_AHEAD_SECONDS * self._tick_rate:
            raise ValueError(
                f"tick {tick} is not between 0 and {MAX_AHEAD_SECONDS} s past the next tick, {self.next_tick}"
            )
        elif tick < self.next_tick:
            self._lapse(tick, clean, rules.held(clean))
        else:
            gathered = rules.gather(self._named[tick][0], clean) if tick in self._named else clean
            if gathered is None:
                raise ValueError(f"tick {tick} already has an input, and both do not fit in one")
            self._named[tick] = (gathered, rules.held(clean))

    def skip_to(self, tick: int) -> None:
        """The ticks before `tick` closed without this player."""
        while self._named and self._named.peekitem(0)[0] < tick:
            missed, (payload, held) = self._named.popitem(0)
            self._lapse(missed, payload, held)
        self.next_tick = max(self.next_tick, tick)

    def emit(self) -> Input:
        """The input for `next_tick`, which then moves on."""
        rules, tick = self._rules, self.next_tick
        self.next_tick += 1
        payload = self._unnamed.popleft() if self._unnamed else None
        if tick in self._named:
            named, self._held = self._named.pop(tick)
            gathered = named if payload is None else rules.gather(payload, named)
            if payload is not None and gathered is None:
                self._late.append(rules.carried(payload))
            payload = named if gathered is None else gathered
        if payload is not None:
            self.last_fresh_tick = tick
        elif not self._late:
            return Input(tick, True, self._held)
        return Input(tick, False, with_carried(rules, self._late, self._held if payload is None else payload))

    def _lapse(self, tick: int, payload: bytes, held: bytes) -> None:
        if carried := self._rules.carried(payload):
            self._late.append(carried)
        if tick >= self.last_fresh_tick and not self._unnamed:
            self._held = held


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
