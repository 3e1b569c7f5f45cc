"""Each feature at a usual size and at ten times that: python -m benchmarks.growth [WORD ...]

Growth is how much longer the larger one takes, so 10 is in step with the work. Words pick rows by name.
"""

import asyncio
import base64
import random
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import meshnode
from benchmarks.rollback import frame_times_ms
from meshnode.inputs import Schema
from meshnode.inputs.fields import TYPES
from meshnode.inputs.traces import STRATEGY_SCHEMA
from meshnode.replay.verdict import verify
from meshnode.session.driver import run_loop
from meshnode.sim import Match
from meshnode.testing import sidecars
from meshnode.testing.folder import write_session
from meshnode.testing.processes import COMMAND
from tests.relayfallback.processes import party
from tests.replay.matches import tally_match

PLAYERS = 4
SAMPLES = 300
FIXED_TYPES = [name for name in TYPES if name not in ("bytes", "string")]
chance = random.Random()


def timed(action, *arguments):
    began = perf_counter()
    action(*arguments)
    return perf_counter() - began


def codec_controls(count):
    declared = [{"name": f"c{n}", "type": FIXED_TYPES[5 * n % len(FIXED_TYPES)]} for n in range(count)]
    return codec_time(Schema.parse({"controls": declared}), 0)


def codec_commands(count):
    return codec_time(Schema.parse(STRATEGY_SCHEMA), count)


def codec_time(schema, command_count):
    """One random input is encoded, checked and decoded."""

    def values(fields):
        return {field.name: field.random_value(chance) for field in fields}

    def once():
        picked = [chance.choice(schema.commands) for _ in range(command_count)]
        given = values(schema.controls), [{"name": each.name, "args": values(each.args)} for each in picked]
        return timed(lambda: schema.decode(schema.check(schema.encode(*given))))

    return median(once() for _ in range(SAMPLES))


def rollback(numbers=8, **shape):
    times_ms = frame_times_ms(lambda players: [0] * numbers, 16, frames=SAMPLES, **shape)
    return median(frame + intake for frame, intake in times_ms) / 1000


def replay(action, players=PLAYERS, ticks=3600):
    script = tally_match(players, ticks).leave()
    with TemporaryDirectory() as folder:
        path = Path(folder, "match.replay")
        recording_s = timed(script.record, path)
        return timed(action, path) if action else recording_s


def command(*arguments):
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)


@asynccontextmanager
async def mesh():
    async with sidecars(PLAYERS) as nodes:
        yield nodes


@asynccontextmanager
async def chain():
    with TemporaryDirectory() as folder:
        async with party(Path(folder)) as room:
            await room.start_relay()
            host = await room.host(PLAYERS, "--mode", "relay")
            yield [host, *[await room.join() for _ in range(PLAYERS - 1)]]


def messages(count, size_bytes=128):
    return [("send", {"data": base64.b64encode(chance.randbytes(size_bytes)).decode()}) for _ in range(count)]


def draws(count):
    return [("draw", {"id": chance.randbytes(8).hex()}) for _ in range(count)]


async def burst(nodes, ops):
    """From one game's saying all this, until every game has the last of it."""
    counts = dict.fromkeys(nodes, 0)

    def take(node, event):
        counts[node] += event["event"] in ("message", "draw")

    for node in nodes:
        node.on_event = partial(take, node)
    began = perf_counter()
    for op, fields in ops:
        nodes[0].send(op, **fields)
    for node in nodes:
        await node.until(lambda node=node: counts[node] == len(ops), "the whole burst")
    return perf_counter() - began


async def bursts(match, make_ops, size):
    async with match() as nodes:
        await asyncio.gather(*(node.first("tick", tick=30) for node in nodes))
        return median([await burst(nodes, make_ops(size)) for _ in range(5)])


async def python_bursts(count):
    """The same within one process, by `send_many` and `messages`."""

    async def play(files, key):
        async with meshnode.connect(files.session, key=key) as session:
            finals, times_s = session.messages(), []
            for _ in range(5):
                bodies, began = [chance.randbytes(128) for _ in range(count)], perf_counter()
                if not session.you:
                    await session.send_many(bodies)
                for _ in bodies:
                    await anext(finals)
                times_s.append(perf_counter() - began)
            return median(times_s)

    with TemporaryDirectory() as folder:
        files = write_session(Path(folder), PLAYERS, tick_rate=0)
        return (await asyncio.gather(*(play(files, key) for key in files.keys)))[0]


async def catch_up_on_messages(megabytes):
    """From a spectator's start until its game has all that was said."""
    async with sidecars(2, spectators=1, tick_rate=0) as nodes:
        await asyncio.gather(*(node.first("started") for node in nodes[:2]))
        await burst(nodes[:2], messages(100 * megabytes, 10_000))
        await asyncio.sleep(2.5)  # an idle match takes a while to sign its last messages
        await (late := await nodes[2].start()).first("started")
        began = perf_counter()
        await late.first("message", index=100 * megabytes - 1)
        return perf_counter() - began


def catch_up_on_ticks(ticks):
    """The processor time of a spectator and its source, in the simulator."""
    match = Match(1, spectators=1)
    match.run_until(tick=ticks)
    match.join(1)
    return timed(match.run_until, lambda: match[1].tick >= ticks)


async def start_up(players):
    """From the first launch until everyone has started."""
    began = perf_counter()
    async with sidecars(players) as nodes:
        await asyncio.gather(*(node.first("started") for node in nodes))
        return perf_counter() - began


ROWS = {
    "codec: controls in an input": (codec_controls, 6),
    "codec: commands in an input": (codec_commands, 2),
    "rollback: ticks": (lambda size: rollback(depth=size), 8),
    "rollback: players": (lambda size: rollback(players=size), 6),
    "rollback: numbers of state": (rollback, 1000),
    "replay: record, ticks": (lambda size: replay(None, ticks=size), 7200),
    "replay: verify, ticks": (lambda size: replay(verify, ticks=size), 7200),
    "replay: verify, players": (lambda size: replay(verify, players=size), PLAYERS),
    "replay: export, ticks": (lambda size: replay(partial(command, "replay", "export"), ticks=size), 7200),
    "synctest: ticks": (lambda size: timed(command, "synctest", "arena", "--ticks", size), 600),
    "sidecar: messages in a burst": (partial(bursts, mesh, messages), 1000),
    "sidecar: bytes in a message": (partial(bursts, mesh, partial(messages, 1)), 100_000),
    "sidecar: draws in a burst": (partial(bursts, mesh, draws), 100),
    "python: messages in a burst": (python_bursts, 1000),
    "chain: messages in a burst": (partial(bursts, chain, messages), 1000),
    "chain: bytes in a message": (partial(bursts, chain, partial(messages, 1)), 100_000),
    "chain: draws in a burst": (partial(bursts, chain, draws), 100),
    "catch-up: megabytes of messages": (catch_up_on_messages, 10),
    "catch-up: ticks": (catch_up_on_ticks, 7200),
    "start-up: players": (start_up, 2),
}


def main(words):
    print(f"{'':34}{'size':>8}{'ms':>10}{'ten times':>11}{'growth':>8}")
    for name, (measure, size) in ROWS.items():
        if not words or any(word in name for word in words):
            results = (measure(each) for each in (size, 10 * size))
            usual, large = (run_loop(each) if asyncio.iscoroutine(each) else each for each in results)
            print(
                f"{name:34}{size:8,}{1000 * usual:10.2f}{1000 * large:11.2f}{large / usual:8.1f}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:])
