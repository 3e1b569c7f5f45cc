"""Recorded and generated play, for demos, tests and benchmarks.

A trace file has one JSON object per line: `tick`, `player`, that tick's controls by name, and
optionally `commands`. A tick that has no line for a player is an empty input.
"""

import random
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from meshnode.inputs.errors import InputError
from meshnode.inputs.schema import Schema
from meshnode.inputs.textfile import parse_json, read_text

MAX_TRACE_MIB = 128
MAX_TRACE_PLAYERS = 64
MAX_TRACE_INPUTS = 10_000_000  # ticks times players

STRATEGY_SCHEMA = {
    "controls": [
        {"name": "keys", "type": "flags8", "hint": "momentary", "options": ["shift", "ctrl", "alt"]},
        {"name": "cursor", "type": "vec2", "hint": "axis", "min": 0, "max": 512, "precision": 0.25},
        {"name": "zoom", "type": "f32", "hint": "axis", "min": 0, "max": 4},
        {"name": "map", "type": "bool", "hint": "toggle"},
    ],
    "commands": [
        {
            "name": "move",
            "args": [{"name": "units", "type": "uint16[]", "max_length": 48}, {"name": "to", "type": "vec2"}],
        },
        {
            "name": "patrol",
            "args": [
                {"name": "unit", "type": "uint16"},
                {"name": "route", "type": "vec2[]", "max_length": 8},
            ],
        },
        {
            "name": "build",
            "args": [{"name": "kind", "type": "uint8", "max": 20}, {"name": "at", "type": "vec2"}],
        },
        {"name": "say", "args": [{"name": "text", "type": "string", "max_length": 80}]},
    ],
}


@dataclass
class Trace:
    schema: Schema
    inputs: list[list[dict[str, Any]]]  # by player, then by tick: "controls" and "commands"

    @property
    def players(self) -> int:
        return len(self.inputs)

    @property
    def ticks(self) -> int:
        return len(self.inputs[0])

    def payloads(self, player: int) -> list[bytes]:
        return [self.schema.encode(**given) for given in self.inputs[player]]

    def write(self, path: str | PathLike[str]) -> None:
        lines = (
            {"tick": tick, "player": player, **given["controls"], "commands": given["commands"]}
            for tick, row in enumerate(zip(*self.inputs, strict=True))
            for player, given in enumerate(row)
        )
        Path(path).write_bytes(b"".join(msgspec.json.encode(line) + b"\n" for line in lines))


def read_trace(path: str | PathLike[str], schema: Schema) -> Trace:
    """Raises InputError, naming the file and the line, unless the schema allows every input."""
    try:
        lines = read_text(path, MAX_TRACE_MIB).split("\n")
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    recorded: dict[tuple[int, int], dict[str, Any]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            place, given = _read_line(line, schema)
            if recorded.setdefault(place, given) is not given:
                raise InputError(f"a second input for player {place[0]} at tick {place[1]}")
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not recorded:
        raise InputError(f"{path}: the trace holds no input")
    players, ticks = (1 + max(column) for column in zip(*recorded, strict=True))
    if players > MAX_TRACE_PLAYERS or players * ticks > MAX_TRACE_INPUTS:
        raise InputError(f"{path}: the limits are {MAX_TRACE_PLAYERS} players and {MAX_TRACE_INPUTS} inputs")
    idle: dict[str, Any] = {"controls": {}, "commands": []}
    return Trace(schema, [[recorded.get((p, tick), idle) for tick in range(ticks)] for p in range(players)])


def _read_line(line: str, schema: Schema) -> tuple[tuple[int, int], dict[str, Any]]:
    controls = parse_json(line)
    if not isinstance(controls, dict):
        raise InputError("expected an object")
    place = controls.pop("player", None), controls.pop("tick", None)
    if not all(type(number) is int and number >= 0 for number in place):
        raise InputError("player and tick must be whole numbers from 0")
    given = {"commands": controls.pop("commands", []), "controls": controls}
    schema.encode(**given)
    return place, given


def random_input(schema: Schema, rng: random.Random) -> dict[str, Any]:
    """Keyword arguments for `Schema.encode`: about half of the controls, and now and then a command."""
    controls = {control.name: control.random_value(rng) for control in schema.controls if rng.random() < 0.5}
    commands = rng.sample(schema.commands, 1) if schema.commands and rng.random() < 0.25 else []
    return {
        "controls": controls,
        "commands": [
            {"name": command.name, "args": {arg.name: arg.random_value(rng) for arg in command.args}}
            for command in commands
        ],
    }


def strategy_trace(ticks: int = 600, seed: int = 0, players: int = 6) -> Trace:
    """A made-up strategy match: quiet stretches, then bursts of up to 30 commands in a tick.

    Every value survives encoding exactly, and no control is zero, so decoded inputs equal these.
    """
    rng = random.Random(seed)
    return Trace(Schema.parse(STRATEGY_SCHEMA), [_strategy_player(rng, ticks) for _ in range(players)])


def _strategy_player(rng: random.Random, ticks: int) -> list[dict[str, Any]]:
    inputs, burst_ticks = [], 0
    held: dict[str, Any] = {"cursor": _spot(rng)}
    for _ in range(ticks):
        if rng.random() < 0.3:
            held["cursor"] = _spot(rng)
        if rng.random() < 0.05:
            held["zoom"] = rng.randrange(33) / 8
            held["keys"] = [key for key in ("shift", "ctrl", "alt") if rng.random() < 0.3]
        if rng.random() < 0.03:
            burst_ticks = rng.randint(1, 6)
        count = rng.randint(3, 30) if burst_ticks else int(rng.random() < 0.05)
        burst_ticks = max(burst_ticks - 1, 0)
        controls = {name: value for name, value in {**held, "map": rng.random() < 0.02}.items() if value}
        inputs.append({"controls": controls, "commands": [_strategy_command(rng) for _ in range(count)]})
    return inputs


def _strategy_command(rng: random.Random) -> dict[str, Any]:
    name = rng.choices(["move", "patrol", "build", "say"], weights=[12, 3, 4, 1])[0]
    args: dict[str, Any]
    if name == "move":
        args = {"units": rng.sample(range(2000), rng.randint(1, 48)), "to": _spot(rng)}
    elif name == "patrol":
        args = {"unit": rng.randrange(2000), "route": [_spot(rng) for _ in range(rng.randint(2, 8))]}
    elif name == "build":
        args = {"kind": rng.randint(0, 20), "at": _spot(rng)}
    else:
        args = {"text": f"attack in {rng.randrange(1000)} s ⚔"}
    return {"name": name, "args": args}


def _spot(rng: random.Random) -> list[float]:
    return [rng.randint(1, 2048) / 4, rng.randint(1, 2048) / 4]
