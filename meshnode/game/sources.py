"""Which player steers which object. Keep it in the state, so that it rolls back with the rest."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from meshnode.game.tick import Local, Tick


@dataclass
class InputSources:
    """Objects go by any plain key: a name, a number or a tuple."""

    _sources: dict[Hashable, tuple[int, int]] = field(default_factory=dict)  # key -> (seat, local player)
    _changes: list[tuple[Hashable, int | None, int | None]] = field(default_factory=list)

    def seat(self, key: Hashable) -> int | None:
        return self._sources[key][0] if key in self._sources else None

    def assign(self, key: Hashable, seat: int | None, local: int = 0) -> None:
        """None takes the object's input source away."""
        if self._sources.get(key) == (None if seat is None else (seat, local)):
            return
        self._changes.append((key, self.seat(key), seat))
        if seat is None:
            del self._sources[key]
        else:
            self._sources[key] = (seat, local)

    def fetch(self, key: Hashable, tick: Tick) -> Local | None:
        """The controls and commands that steer the object in this tick, if anyone present does."""
        if key not in self._sources:
            return None
        seat, local = self._sources[key]
        if seat >= len(tick.inputs) or not tick.inputs[seat].present:
            return None
        return tick.inputs[seat].local(local)

    def update(
        self,
        tick: Tick,
        on_changed: Callable[[Any, int | None, int | None], object] | None = None,
        on_left: Callable[[Any, int], object] | None = None,
    ) -> None:
        """Call once in each step. Reports `on_left(key, seat)`, then `on_changed(key, old, new)`."""
        for leaver in tick.left:
            for key in [key for key, (seat, _) in self._sources.items() if seat == leaver]:
                self.assign(key, None)
                if on_left:
                    on_left(key, leaver)
        changes, self._changes = self._changes, []
        for change in changes:
            if on_changed:
                on_changed(*change)
