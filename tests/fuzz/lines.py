"""A game writes near misses of ops, cut anywhere. A bad line gets one error, and the match goes on."""

import asyncio
import json
from types import SimpleNamespace

from meshnode.sidecar import rollback
from meshnode.sidecar.core import Sidecar
from meshnode.sidecar.events import Renderer
from meshnode.sidecar.ops import MATCH_OPS
from meshnode.sim import Match
from tests.fuzz.matches import SCHEMA

MOVE = {"name": "move", "args": {"units": [1, 2], "to": [3, 4.5]}}
OPS = [
    {"op": "input", "controls": {"keys": ["alt"], "cursor": [1, 2.5], "zoom": 1, "map": True}, "local": 1},
    {"op": "input", "commands": [MOVE, {"name": "say", "args": {"text": "hi"}}], "tick": 8},
    {"op": "input", "payload": "AAEB"},
    {"op": "send", "data": "aGk="},
    {"op": "draw", "id": "loot"},
    {"op": "input_delay", "ticks": 2},
    {"op": "checksum", "tick": 0, "value": "5c"},
    {"op": "snapshot", "tick": 0, "data": "aGk="},
    {"op": "rollback"},
    {"op": "advance"},
    *({"op": name} for name in ("ready", "pause", "resume")),
]


def is_plainly_bad(line):
    try:
        return json.loads(line)["op"] not in (*MATCH_OPS, "rollback", "advance")
    except (ValueError, TypeError, KeyError):
        return bool(line.strip())


async def talk(dice):
    match = Match(1, tick_rate=dice.pick([10, 10, 0]), schema=dice.pick([SCHEMA.json, SCHEMA.json, ""]))
    player, output, written = match[0], [], []
    sidecar = Sidecar(Renderer(raw_inputs=False))
    sidecar.channel = SimpleNamespace(write=output.append, set_reading=lambda reading: None, is_behind=False)
    rollback.attach(sidecar, restartable=dice.one_in(2))
    player.observers.append(lambda event: sidecar.deliver([event]))
    driver = SimpleNamespace(engine=player.engine, wake=lambda: match.network.wake(match.hosts[0]))
    early = dice.below(4)
    while (dice and len(written) < 40) or len(written) <= early:
        if len(written) == early:
            sidecar.attach(driver, match.terms)
        line = json.dumps(dice.pick(OPS)).encode()
        line = (dice.bend_json(line) if dice.below(4) else line).replace(b"\n", b"")
        written.append(line)
        cut = dice.below(len(line) + 1)
        sidecar.feed(line[:cut])
        sidecar.feed(line[cut:] + b"\n")
        if len(written) > early:
            match.run_for(dice.pick([0, 0, 0, 0.1]))
    sidecar.feed(b'{"op":"send","data":"ZW5k"}\n')
    match.run_until(lambda: player.ended or any(message.data == b"end" for message in player.messages))
    assert not player.ended or any(b"leave" in line for line in written)
    events = map(json.loads, b"".join(output).splitlines())
    refused = [event["line"] for event in events if event["event"] == "error" and "line" in event]
    assert len(set(refused)) == len(refused)
    assert {number for number, line in enumerate(written, 1) if is_plainly_bad(line)} <= set(refused)


def lines(dice):
    asyncio.run(talk(dice))
