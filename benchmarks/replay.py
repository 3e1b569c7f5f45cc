"""The size of recordings, and the speed of verifying them: python -m benchmarks.replay size|speed"""

import asyncio
import time
import tracemalloc
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import typer

from benchmarks.traces import feed
from meshnode.game import Game
from meshnode.inputs import Schema
from meshnode.inputs.traces import read_trace, strategy_trace
from meshnode.replay.verdict import verify
from meshnode.testing import sidecars
from tests.replay.matches import Script

TRACES = Path(__file__).parents[2] / "shared/data/traces"
DOES_NOTHING = Game(SimpleNamespace(init=int, step=lambda state, tick: state))

app = typer.Typer(add_completion=False)


def load(path, schema=None):
    return read_trace(path, Schema.load(schema or path.with_suffix(".schema.json")))


async def record(trace, tick_rate, folder):
    """Each player records. They leave one by one, so the last file holds every change of roster."""
    paths = [folder / f"{seat}.replay" for seat in range(trace.players)]
    async with sidecars(trace.players, start=False, tick_rate=tick_rate, schema=trace.schema.json) as nodes:
        finals = []
        for node, path, inputs in zip(nodes, paths, trace.inputs, strict=True):
            node.arguments += ["--record", str(path)]
            finals.append(feed(await node.start(), inputs, tick_rate))
        timeout_s = 60 + 2 * trace.ticks / tick_rate
        await nodes[0].until(lambda: len(finals[0]) >= trace.ticks, "the last tick", timeout_s)
        for node in nodes:
            await node.close()
    for path, final in zip(paths, finals, strict=True):
        verdict = verify(path)
        assert (verdict.complete, verdict.hash) == (True, final[-1]["hash"]), verdict
    return [path.stat().st_size for path in paths]


@app.command()
def size(trace: Path, tick_rate: int, schema: Path | None = None):
    """Play a trace through real sidecars, in real time."""
    played = load(trace, schema)
    with TemporaryDirectory() as folder:
        sizes = asyncio.run(record(played, tick_rate, Path(folder)))
    per_player = [round(each / played.players * 120 * tick_rate / played.ticks) for each in sizes]
    print(f"{trace.name}: files of {sizes} bytes; {per_player} per player per two minutes")


@app.command()
def speed():
    """Four players at 60 Hz. The matches are made up without a network, with real signatures."""
    traces = [("strategy", strategy_trace(3600, players=4), [2])]
    with suppress(ValueError):
        traces.append(("Melee, doubled", load(TRACES / "melee_2p.jsonl"), [2]))
        traces.append(("Doom", load(TRACES / "doom_deathmatch_4p.jsonl"), [2, 10, 30]))
    for name, trace, lengths in traces:
        columns = [trace.payloads(seat) for seat in range(trace.players)]
        columns += [column[::-1] for column in columns]  # a two-player trace gets two more, played backward
        rows = list(zip(*columns[:4], strict=True))
        for minutes in lengths:
            script = Script(4, schema=trace.schema.json).play(islice(cycle(rows), 3600 * minutes))
            with TemporaryDirectory() as folder:
                if minutes == lengths[0]:
                    _time(f"{name}, cut short", script.record(Path(folder, "cut")), minutes)
                path = script.leave().record(Path(folder, "whole"))
                del script
                _time(name, path, minutes)
                if minutes == lengths[0]:
                    _time(f"{name}, with an empty game", path, minutes, DOES_NOTHING)


def _time(name, path, minutes, game=None):
    started = time.perf_counter()
    assert verify(path, game).valid
    seconds = time.perf_counter() - started
    tracemalloc.start()
    verify(path, game)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{name}, {minutes} min: {60 * minutes / seconds:,.0f} x real time, peak {peak_mb:.1f} MB", flush=True
    )


if __name__ == "__main__":
    app()
