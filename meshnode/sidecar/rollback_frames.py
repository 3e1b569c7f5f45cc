"""The planner's requests as JSON."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from meshnode.game.planner import MAX_TICKS_PER_FRAME, Planner, Tuning
from meshnode.game.requests import Advance, Checksum, Request
from meshnode.game.tick import Tick
from meshnode.sidecar.events import Renderer
from meshnode.ticks.notices import GameEvent, Provisional, Started
from meshnode.ticks.records import FRESH


class _Asked(Struct, forbid_unknown_fields=True):
    max_prediction: int | None = None
    save_every: int = 1
    checksum_every: int = 60
    ignore: frozenset[Literal["order", "status", "final"]] = frozenset()


class Frames:
    def __init__(self, renderer: Renderer, fields: dict[str, Any]) -> None:
        asked = msgspec.convert(fields, _Asked)
        self._tuning = Tuning(asked.max_prediction, asked.save_every, asked.checksum_every)
        self._ignored = asked.ignore
        self._renderer = renderer
        self._seat: int | None = None
        self._planner: Planner | None = None

    @property
    def has_room(self) -> bool:
        return self._planner is None or self._planner.backlog < MAX_TICKS_PER_FRAME

    def take(self, events: list[GameEvent]) -> None:
        for event in events:
            if self._planner:
                self._planner.take(event)
            elif isinstance(event, Started):
                self._seat = event.you
                self._planner = Planner(event.charter.genesis.terms, event.you, self._tuning)

    def take_own_inputs(self, events: list[GameEvent]) -> None:
        """Even a planner that is behind must learn which of the game's inputs have gone out."""
        self.take(
            [e for e in events if isinstance(e, Provisional) and (e.player, e.status) == (self._seat, FRESH)]
        )

    def next(self) -> dict[str, Any]:
        planner = self._planner
        requests = [self._request(each) for each in planner.plan()] if planner else []
        return {
            "event": "frame",
            "predicted_tick": planner.predicted_tick if planner else -1,
            "final_tick": planner.final_tick if planner else -1,
            "rollback": planner.rollback if planner else 0,
            "speed": planner.speed if planner else 1.0,
            "requests": requests,
        }

    def give(self, payload: bytes) -> None:
        if self._planner:
            self._planner.give(payload)

    def _request(self, request: Request) -> object:
        if isinstance(request, Checksum):
            return {"do": "checksum", "slot": request.slot, "tick": request.tick}
        return self._advance(request.tick) if isinstance(request, Advance) else request

    def _advance(self, tick: Tick) -> dict[str, Any]:
        """To show a field is to read it, which is how the planner learns that a wrong guess at it matters."""
        shown = {
            "do": "advance",
            "tick": tick.number,
            "time_ns": tick.time_ns,
            "seed": tick.seed.hex(),
            "resimulating": tick.is_resimulating,
            "joined": tick.joined,
            "left": tick.left,
            "inputs": self._inputs(tick),
            "messages": [
                {"index": each.index, "from": each.sender, "time_ns": each.time_ns, "data": each.data}
                for each in tick.messages
            ],
            "draws": [{"id": each.id, "from": each.sender, "value": each.value.hex()} for each in tick.draws],
        }
        if "order" not in self._ignored:
            shown["order"] = tick.order
        if "final" not in self._ignored:
            shown["final"] = tick.is_final
        return shown

    def _inputs(self, tick: Tick) -> msgspec.Raw:
        present = [each for each in tick.inputs if each.present]
        players, payloads = [each.player for each in present], [each.payload for each in present]
        if "status" in self._ignored:
            listed = self._renderer.inputs(players, [FRESH] * len(present), payloads)
            return msgspec.Raw(_without_status(bytes(listed)))
        for each in present:
            each.status_was_read = True
        return self._renderer.inputs(players, [each.code for each in present], payloads)


def _without_status(listed: bytes) -> bytes:
    entries = msgspec.json.decode(listed, type=list[dict[str, msgspec.Raw]])
    for entry in entries:
        del entry["status"]
    return msgspec.json.encode(entries)
