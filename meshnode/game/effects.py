"""Sounds, sparks and the like, each handed on once however often its tick runs."""

from typing import Any

from meshnode.game.tick import Tick


class Effects:
    """Runs are noted when planned, and read once the game has stepped them."""

    def __init__(self) -> None:
        self._unread: list[tuple[Tick, bool]] = []  # a run, and whether it has just become final
        self._fired: dict[int, list[Any]] = {}  # by tick, until it is final
        self._due: list[Any] = []

    def begin_frame(self) -> None:
        self.due()
        self._due = []

    def ran(self, run: Tick) -> None:
        self._unread.append((run, False))

    def stood(self, run: Tick) -> None:
        self._unread.append((run, True))

    def due(self) -> list[Any]:
        for run, stood in self._unread:
            if stood:
                self._fired.pop(run.number, None)
                self._due += run.final_effects
            elif run.effects:
                self._fire(run)
        self._unread.clear()
        return self._due

    def _fire(self, run: Tick) -> None:
        fired = self._fired.setdefault(run.number, [])
        unmatched = list(fired)
        for effect in run.effects:
            if effect in unmatched:
                unmatched.remove(effect)
            else:
                fired.append(effect)
                self._due.append(effect)
