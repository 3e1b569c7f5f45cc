"""Rollback as a state machine: a node's events in, requests to save, load and advance out.

The game has one state. It runs through the final ticks and then on through guessed ones, up to the
present. Each frame, every tick that has run but is not confirmed is compared with what is known now. At
the first that no longer stands, the game loads the newest save before it and runs on from there.

Invariant: between frames, every tick up to `final_tick` has run with facts that stand, and while
predicting there is a save at or before `final_tick`. Lockstep is a prediction window of 0.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any

from meshnode.game.effects import Effects
from meshnode.game.pace import Pace
from meshnode.game.prediction import Prediction, Predictor, still_stands
from meshnode.game.reader import Reader
from meshnode.game.requests import Advance, Checksum, Load, Request, Restore, Save
from meshnode.game.tick import Facts, Tick
from meshnode.ticks.notices import Clock, Ended, Paused, Provisional, Seed, Snapshot
from meshnode.trust.terms import Terms

MAX_TICKS_PER_FRAME = 600  # of catching up, and so of prediction


@dataclass(frozen=True)
class Tuning:
    max_prediction: int | None = None  # ticks past the final one. None is 1.5 s, and 0 is lockstep
    save_every: int = 1
    checksum_every: int = 1  # 0 is never
    predictor: Predictor | None = None

    def __post_init__(self) -> None:
        for name, low in (("max_prediction", 0), ("save_every", 1), ("checksum_every", 0)):
            value = getattr(self, name)
            if value is None and name == "max_prediction":
                continue
            if type(value) is not int or not low <= value <= MAX_TICKS_PER_FRAME:
                raise ValueError(
                    f"{name} must be from {low} to {MAX_TICKS_PER_FRAME} ticks, got {value!r:.40}"
                )


class Planner:
    def __init__(self, terms: Terms, seat: int | None, tuning: Tuning) -> None:
        self.predicted_tick = -1  # the last one stepped
        self.final_tick = -1
        self.rollback = 0  # how many ticks the last frame went back
        self.reader = Reader(terms)
        self._tuning = tuning
        default_window = 3 * terms.settings.tick_rate // 2  # as far as a node's clock runs on in a stall
        self._window = default_window if tuning.max_prediction is None else tuning.max_prediction
        self._prediction = Prediction(terms, seat, self.reader, tuning.predictor)
        self._effects = Effects()
        self._backlog: deque[Facts] = deque()  # final, and not yet planned
        self._finals: deque[Facts] = deque()  # planned, from the oldest save on
        self._runs: deque[Tick] = deque()  # the last run of each tick after final_tick
        self._saves: deque[Save] = deque()  # by ascending tick
        self._free_slots: list[int] = []
        self._restore: Restore | None = None
        self._newest_run = -1
        self._stop_before: int | None = None
        self._pace = Pace()

    @property
    def backlog(self) -> int:
        """Final ticks that wait for a frame."""
        return len(self._backlog)

    @property
    def speed(self) -> float:
        """A factor near 1 for the frame rate of a loop that wants one new tick in each frame."""
        return self._pace.speed

    def effects(self) -> list[Any]:
        """What the last frame's steps emitted for the first time. Ask once they have run."""
        return self._effects.due()

    def give(self, payload: bytes) -> None:
        self._prediction.give(payload)

    def take(self, event: object) -> None:
        if isinstance(event, Provisional | Clock | Seed):
            self._prediction.hear(event)
        elif facts := self.reader.read(event):
            self._backlog.append(facts)
            self._prediction.settle(facts)
        elif isinstance(event, Paused):
            self._stop_before = event.tick if event.paused else None
        elif isinstance(event, Ended):
            self._stop_before = 0
        elif isinstance(event, Snapshot):
            self._restore = Restore(event.tick, event.data)
            self.reader.seats = max([self.reader.seats, *(seat + 1 for seat in event.players)])
            self._prediction.start_after(event.tick, event.players)
            self._backlog.clear()

    def plan(self) -> list[Request]:
        """One frame's requests. The game must obey them all before it asks again."""
        requests: list[Request] = []
        self._effects.begin_frame()
        if self._restore:
            self._start_from(self._restore, requests)
        shown = self.predicted_tick
        if self._window and not self._saves:
            self._save(requests)
        coming = self._coming()
        standing = 0
        for run, facts in zip(self._runs, coming, strict=False):
            if not still_stands(run, facts):
                break
            standing += 1
        self._redo_after(standing, coming, requests)
        self._pace.note_frame(self.predicted_tick - shown)
        return requests

    def _coming(self) -> list[Facts]:
        """The best facts for every tick after `final_tick` that this frame should have run."""
        coming = [self._backlog.popleft() for _ in range(min(len(self._backlog), MAX_TICKS_PER_FRAME))]
        if self._window and not self._backlog:
            last = min(self._prediction.present_tick, self.final_tick + len(coming) + self._window)
            if self._stop_before is not None:
                last = min(last, self._stop_before - 1)
            coming += self._prediction.guesses(last)
        return coming

    def _redo_after(self, standing: int, coming: list[Facts], requests: list[Request]) -> None:
        """Keep the first `standing` runs, and run the rest of `coming`."""
        runs, last_good = self._runs, self.final_tick + standing
        newest_final = self.final_tick + sum(facts.final for facts in coming)
        while len(runs) > standing:
            runs.pop()
        for facts in coming[: min(standing, newest_final - self.final_tick)]:
            self._confirm(runs.popleft(), facts, requests)
        self.rollback = 0
        if last_good < self.predicted_tick:
            self._load(last_good, requests)
        first = coming[0].number if coming else self.final_tick + 1
        for facts in self._finals:
            if self.predicted_tick < facts.number <= self.final_tick:  # saves are sparse
                requests.append(Advance(Tick(facts, True)))
                self.predicted_tick = facts.number
        while runs and runs[-1].number > self.predicted_tick:
            runs.pop()
        for facts in coming[self.predicted_tick + 1 - first :]:
            self._advance(facts, newest_final, requests)

    def _advance(self, facts: Facts, newest_final: int, requests: list[Request]) -> None:
        number, every = facts.number, self._tuning.save_every
        run = Tick(facts, number <= self._newest_run)
        requests.append(Advance(run))
        self._effects.ran(run)
        self.predicted_tick = number
        self._newest_run = max(self._newest_run, number)
        may_return_here = self._window and number % every == 0 and number > newest_final - every
        if may_return_here or self._is_checked(number):
            self._save(requests)
        if facts.final:
            self._confirm(run, facts, requests)
        else:
            self._runs.append(run)

    def _confirm(self, run: Tick, facts: Facts, requests: list[Request]) -> None:
        self.final_tick = facts.number
        self._effects.stood(run)
        saves = self._saves
        while len(saves) > 1 and saves[1].tick <= facts.number:
            self._free_slots.append(saves.popleft().slot)
        if saves and saves[0].tick == facts.number:
            self._finals.clear()
        elif self._window:
            self._finals.append(facts)
        if self._is_checked(facts.number):
            requests.append(Checksum(saves[0].slot, facts.number, len(facts.inputs)))

    def _is_checked(self, tick: int) -> bool:
        return self._tuning.checksum_every > 0 and tick % self._tuning.checksum_every == 0

    def _save(self, requests: list[Request]) -> None:
        slot = self._free_slots.pop() if self._free_slots else len(self._saves)
        self._saves.append(Save(slot, self.predicted_tick))
        requests.append(self._saves[-1])

    def _load(self, at_most: int, requests: list[Request]) -> None:
        while self._saves[-1].tick > at_most:
            self._free_slots.append(self._saves.pop().slot)
        save = self._saves[-1]
        requests.append(Load(save.slot, save.tick))
        self.rollback, self.predicted_tick = self.predicted_tick - save.tick, save.tick

    def _start_from(self, restore: Restore, requests: list[Request]) -> None:
        requests.append(restore)
        self.predicted_tick = self.final_tick = self._newest_run = restore.tick
        self._restore = None
        self._effects = Effects()
        for held in (self._finals, self._runs, self._saves, self._free_slots):
            held.clear()
