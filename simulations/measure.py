"""Measurements on a simulated match, shared by the scenarios and by the tests of the same promises."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from meshnode.sim import Match
from meshnode.ticks.notices import GameEvent, Provisional
from meshnode.ticks.records import MISSING
from meshnode.ticks.stream import Tick

WARM_UP_SECONDS = 2.0


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))] if values else float("nan")


@dataclass
class Play:
    """What the watched players experienced. Times are simulated milliseconds."""

    provisional_ms: list[float] = field(default_factory=list)  # from sending an input to a peer having it
    final_ms: list[float] = field(default_factory=list)  # from sending an input to its tick being final
    tick_times_ms: dict[int, list[float]] = field(default_factory=dict)  # by watched player
    given: Counter[int] = field(default_factory=Counter)  # ticks, by seat
    landed: Counter[int] = field(default_factory=Counter)
    led: Counter[int] = field(default_factory=Counter)
    seconds: float = 0.0
    kbit_per_s: float = 0.0  # the busiest watched node's upload

    @property
    def ticks_per_s(self) -> float:
        return min(map(len, self.tick_times_ms.values())) / self.seconds

    @property
    def longest_gap_ms(self) -> float:
        return max(
            later - earlier for times in self.tick_times_ms.values() for earlier, later in pairwise(times)
        )

    def landed_share(self, seats: Iterable[int]) -> float:
        return min(self.landed[seat] / max(1, self.given[seat]) for seat in seats)


def play(
    match: Match, seconds: float, watched: Sequence[int] | None = None, *, warm_up: float = WARM_UP_SECONDS
) -> Play:
    """Run a match and measure it at the `watched` players, which are all by default."""
    match.run_for(warm_up)
    seats = range(match.terms.founders) if watched is None else watched
    result = Play(tick_times_ms={seat: [] for seat in seats}, seconds=seconds)
    sent_ms: dict[tuple[int, int], float] = {}

    def observe(seat: int, event: GameEvent) -> None:
        now_ms = match.now_ns / 1e6
        if isinstance(event, Provisional) and event.player == seat:
            sent_ms[event.tick, seat] = now_ms
        elif isinstance(event, Provisional) and (event.tick, event.player) in sent_ms:
            result.provisional_ms.append(now_ms - sent_ms[event.tick, event.player])
        elif isinstance(event, Tick):
            result.tick_times_ms[seat].append(now_ms)
            if (event.number, seat) in sent_ms:
                result.final_ms.append(now_ms - sent_ms[event.number, seat])
            if seat == seats[0]:
                result.given.update(event.players)
                statuses = zip(event.players, event.record.statuses, strict=True)
                result.landed.update(player for player, status in statuses if status != MISSING)
                result.led[event.record.order[0]] += 1

    observers = {seat: partial(observe, seat) for seat in seats}
    bytes_before = {seat: match.hosts[seat].sent_bytes for seat in seats}
    for seat, observer in observers.items():
        match[seat].observers.append(observer)
    match.run_for(seconds)
    for seat, observer in observers.items():
        match[seat].observers.remove(observer)
    result.kbit_per_s = (
        max(match.hosts[seat].sent_bytes - bytes_before[seat] for seat in seats) * 8 / seconds / 1000
    )
    return result
