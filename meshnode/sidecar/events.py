"""A node's events as the JSON objects that a game reads."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from meshnode.inputs import schema_for
from meshnode.ticks.notices import (
    Clock,
    Desync,
    Ended,
    GameEvent,
    Paused,
    Problem,
    Provisional,
    Seated,
    Seed,
    Snapshot,
    Started,
    Status,
    Waiting,
)
from meshnode.ticks.records import STATUS_NAMES
from meshnode.ticks.stream import Draw, Messages, RosterChange, Tick

CACHED_INPUTS = 512

encode_json = msgspec.json.Encoder().encode


class _Message(Struct, tag_field="event", tag="message", gc=False):
    index: int
    sender: int = msgspec.field(name="from")
    tick: int | None
    time_ns: int
    data: bytes


class _Input(Struct, gc=False):
    player: int
    status: str
    local: int | UnsetType
    controls: dict[str, Any]
    commands: list[Any]


class Renderer:
    def __init__(self, *, raw_inputs: bool) -> None:
        self._raw_inputs = raw_inputs
        self._schema = schema_for("")
        # An input is shown twice, as provisional and as final, and mostly equals the one before.
        self._inputs = lru_cache(CACHED_INPUTS)(self._encode_inputs)

    def objects(self, events: Iterable[GameEvent]) -> Iterator[object]:
        """Each is ready for msgspec to encode as one line."""
        for event in events:
            if type(event) is Provisional:
                for entry in self._inputs(event.player, event.status, event.payload):
                    yield Raw(b'{"event":"input","tick":%d,%b' % (event.tick, entry[1:]))
            elif type(event) is Messages:
                sender, time_ns = event.record.sender, event.record.time_ns
                for index, data in enumerate(event.bodies(), event.index):
                    yield _Message(index, sender, event.tick, time_ns, data)
            elif type(event) is Tick:
                yield self._tick(event)
            elif type(event) is Started:
                yield self._started(event)
            elif notice := _notice(event):
                yield notice

    def inputs(self, players: Iterable[int], statuses: Iterable[int], payloads: Iterable[bytes]) -> Raw:
        """The `inputs` list of a tick."""
        seats = map(self._inputs, players, statuses, payloads)
        return Raw(b"[%b]" % b",".join(chain.from_iterable(seats)))

    def _tick(self, tick: Tick) -> dict[str, Any]:
        record = tick.record
        return {
            "event": "tick",
            "tick": tick.number,
            "time_ns": tick.time_ns,
            "seed": tick.seed.hex(),
            "hash": tick.hash.hex(),
            "order": record.order,
            "joined": record.joined,
            "left": record.left,
            "inputs": self.inputs(tick.players, record.statuses, record.payloads),
        }

    def _started(self, started: Started) -> dict[str, Any]:
        genesis = started.charter.genesis
        settings = genesis.terms.settings
        self._schema = None if self._raw_inputs else schema_for(settings.schema)
        return {
            "event": "started",
            "session": genesis.session_id.hex(),
            "you": started.you,
            "players": [key.hex() for key in started.players],
            "mode": started.mode,
            "tick_rate": settings.tick_rate,
            "input_delay": started.input_delay,
            "name": settings.name,
            "founders": genesis.terms.founders,
            "seats": genesis.terms.max_seats,
            "schema": Raw(settings.schema) if settings.schema else None,
        }

    def _encode_inputs(self, player: int, status: int, payload: bytes) -> list[bytes]:
        """One object for each of the seat's local players."""
        name = STATUS_NAMES[status]
        if self._schema is None:
            return [encode_json({"player": player, "status": name, "payload": payload})]
        return [
            encode_json(_Input(player, name, given.local or UNSET, given.controls, given.commands))
            for given in self._schema.decode(payload)
        ]


def _notice(event: GameEvent) -> dict[str, Any] | None:
    match event:
        case Clock(next_tick, due_in_ns, input_delay):
            due_in_us = due_in_ns // 1000
            return {
                "event": "clock",
                "next_tick": next_tick,
                "due_in_us": due_in_us,
                "input_delay": input_delay,
            }
        case Seed(tick, seed):
            return {"event": "seed", "tick": tick, "seed": seed.hex()}
        case Draw(at, drawn):
            return {
                "event": "draw",
                "id": drawn.id,
                "from": drawn.sender,
                "tick": at,
                "value": drawn.value.hex(),
            }
        case RosterChange(index, change):
            return {"event": "roster", "index": index, "joined": change.joined, "left": change.left}
        case Seated(player, key):
            return {"event": "seated", "player": player, "key": key.hex()}
        case Waiting(missing):
            return {"event": "status", "mode": "mesh", "missing": missing, "links": [], "started": False}
        case Status() | Paused() | Desync() | Snapshot() | Ended():
            return {"event": type(event).__name__.lower(), **msgspec.structs.asdict(event)}
        case Problem(message):
            return {"event": "error", "message": message}
    return None
