"""Sounds, sparks and the like, each handed on once however often its tick runs."""

from collections.abc import Iterable
from typing import Any

from meshnode.game.tick import Tick

MAX_MOVE_TICKS = 10  # an equal effect this near to one that was undone is that one, moved


class _Bag:
    """Effects, found by equality. Those that cannot be hashed share one bucket."""

    def __init__(self) -> None:
        self._buckets: dict[int, list[Any]] = {}

    def add(self, effects: Iterable[Any]) -> None:
        for effect in effects:
            self._buckets.setdefault(_bucket_of(effect), []).append(effect)

    def take(self, effect: Any) -> bool:
        bucket = self._buckets.get(_bucket_of(effect), [])
        if is_there := effect in bucket:
            bucket.remove(effect)
        return is_there


def _bucket_of(effect: Any) -> int:
    try:
        return hash(effect)
    except TypeError:
        return 0


class Effects:
    """Runs are noted when planned, and read once the game has stepped them."""

    def __init__(self) -> None:
        self._runs: list[Tick] = []
        self._final_runs: list[Tick] = []
        self._fired: dict[int, list[Any]] = {}  # by tick, until it is final: what its last run emitted
        self._undone: dict[int, _Bag] = {}  # by tick: what fired, and its last run did not emit
        self._due: list[Any] = []

    def begin_frame(self) -> None:
        self.due()
        self._due = []

    def ran(self, run: Tick) -> None:
        self._runs.append(run)

    def stood(self, run: Tick) -> None:
        self._final_runs.append(run)

    def due(self) -> list[Any]:
        # All runs are compared first, since an effect may have moved to an earlier tick.
        added = [(run.number, effect) for run in self._runs for effect in self._added(run)]
        self._due += [effect for tick, effect in added if not self._has_moved_to(tick, effect)]
        for run in self._final_runs:
            self._fired.pop(run.number, None)
            self._undone.pop(run.number - MAX_MOVE_TICKS, None)
            self._due += run.final_effects
        self._runs.clear()
        self._final_runs.clear()
        return self._due

    def _added(self, run: Tick) -> list[Any]:
        before = self._fired.get(run.number, [])
        if run.effects == before:
            return []
        self._fired[run.number] = run.effects
        if not before:
            return run.effects
        undone = self._undone.setdefault(run.number, _Bag())
        undone.add(before)
        return [effect for effect in run.effects if not undone.take(effect)]

    def _has_moved_to(self, tick: int, effect: Any) -> bool:
        return any(abs(at - tick) <= MAX_MOVE_TICKS and bag.take(effect) for at, bag in self._undone.items())
