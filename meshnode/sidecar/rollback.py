"""The `rollback` and `advance` ops: the sidecar plans, and a game in any language only obeys.

A game may ask after the start, stop advancing for a while, or lose its state in a reload and ask again.
So the events that a planner cannot do without go into a journal, which it reads whenever it is behind.
Most games never ask, so until one does the opening events are only held, and then let go.
"""

import os
import pickle
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any

from meshnode.ticks.notices import Clock, GameEvent, Provisional, Snapshot, Status
from meshnode.ticks.stream import Messages, Tick

if TYPE_CHECKING:
    from meshnode.sidecar.core import Sidecar
    from meshnode.sidecar.rollback_frames import Frames

MAX_UNASKED_BYTES = 4 << 20  # in memory
MAX_JOURNAL_BYTES = 1 << 30  # on disk

_EVENT_OVERHEAD_BYTES = 400
_PASSING = frozenset({Clock, Provisional, Status})


def attach(sidecar: "Sidecar", restartable: bool = False) -> None:
    """With `restartable`, the whole match is kept for a game that asks again."""
    _Rollback(sidecar, restartable)


def _lasting(events: list[GameEvent]) -> list[GameEvent]:
    return [event for event in events if type(event) not in _PASSING]


def _weight_bytes(event: GameEvent) -> int:
    if type(event) is Tick:
        return _EVENT_OVERHEAD_BYTES + sum(map(len, event.record.payloads))
    if type(event) is Messages:
        return _EVENT_OVERHEAD_BYTES + len(event.record.packed)
    return _EVENT_OVERHEAD_BYTES + (len(event.data) if type(event) is Snapshot else 0)


class _Journal:
    """Only this process writes what it unpickles."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.read_bytes = 0
        self.is_whole = True
        self._file = SpooledTemporaryFile(MAX_UNASKED_BYTES)  # noqa: SIM115

    @property
    def has_unread(self) -> bool:
        return self.read_bytes < self.size_bytes

    def append(self, events: list[GameEvent]) -> None:
        if kept := _lasting(events):
            self._file.seek(0, os.SEEK_END)
            self.size_bytes += self._file.write(pickle.dumps(kept))

    def read(self) -> list[GameEvent]:
        self._file.seek(self.read_bytes)
        events: list[GameEvent] = pickle.load(self._file)
        self.read_bytes = self._file.tell()
        return events

    def discard(self) -> None:
        self._file.truncate(0)
        self.size_bytes = self.read_bytes = 0
        self.is_whole = False


class _Rollback:
    def __init__(self, sidecar: "Sidecar", restartable: bool) -> None:
        self._sidecar = sidecar
        self._restartable = restartable
        self._frames: Frames | None = None
        self._journal = _Journal()
        self._opening: list[GameEvent] = []  # until the game asks
        self._opening_bytes = 0
        sidecar.ops.update(rollback=self._begin, advance=self._advance)
        sidecar.observers.append(self._observe)
        sidecar.input_observers.append(self._give)

    def _observe(self, events: list[GameEvent]) -> None:
        journal, frames = self._journal, self._frames
        if frames is None:
            if journal.is_whole:
                self._hold(events)
        elif journal.has_unread or not frames.has_room:
            journal.append(events)
            frames.take_own_inputs(events)
            if journal.size_bytes - journal.read_bytes > MAX_JOURNAL_BYTES:
                self._sidecar.emit({"event": "error", "message": "1 GiB of ticks waits for an advance"})
                self._frames = None
                journal.discard()
                self._sidecar.hang_up()
        else:
            frames.take(events)
            if self._restartable and journal.is_whole and journal.size_bytes < MAX_JOURNAL_BYTES:
                journal.append(events)
                journal.read_bytes = journal.size_bytes
            elif journal.size_bytes or journal.is_whole:
                journal.discard()

    def _hold(self, events: list[GameEvent]) -> None:
        for event in _lasting(events):
            self._opening.append(event)
            self._opening_bytes += _weight_bytes(event)
        if self._opening_bytes > MAX_UNASKED_BYTES:
            self._opening.clear()
            self._journal.discard()

    def _give(self, payload: bytes, tick: int | None) -> None:
        if self._frames and tick is None:
            self._frames.give(payload)

    def _begin(self, fields: dict[str, Any]) -> None:
        from meshnode.sidecar.rollback_frames import Frames

        if not self._journal.is_whole:
            raise ValueError("the start of the match is no longer kept: ask sooner, and only once")
        self._frames = Frames(self._sidecar.renderer, fields)
        self._journal.append(self._opening)
        self._opening.clear()
        self._journal.read_bytes = 0
        self._catch_up(self._frames)

    def _advance(self, fields: dict[str, Any]) -> None:
        if self._frames is None:
            raise ValueError('send {"op":"rollback"} first')
        if fields:
            raise ValueError(f"it takes no fields, got {next(iter(fields))!r}")
        self._catch_up(self._frames)
        self._sidecar.emit(self._frames.next())

    def _catch_up(self, frames: "Frames") -> None:
        while self._journal.has_unread and frames.has_room:
            frames.take(self._journal.read())
