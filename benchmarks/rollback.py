"""The library's own cost of a frame in which 8 ticks of 8 players are rolled back.

The frame plans, loads, steps and saves 9 ticks, and hashes one state. The game's step does nothing.
Before it comes the intake of a tick's events: 8 provisional inputs, a final tick, a seed and the clock.
"""

import random
import statistics
import time
from types import SimpleNamespace

from meshnode.game import Game
from meshnode.game.planner import Tuning
from meshnode.game.session import Session
from meshnode.games import arena
from meshnode.ticks.notices import Clock, Provisional, Seed, Started
from meshnode.ticks.records import FRESH, TickRecord
from meshnode.ticks.stream import Stream
from meshnode.trust.checkpoint import Charter
from meshnode.trust.terms import Genesis, Settings, Terms

FRAMES = 3000
TARGET_MS = 0.3
SCHEMA = {"controls": [{"name": name, "type": "int8", "hint": "axis"} for name in "xy"]}


def frame_times_ms(init, distinct_inputs, players=8, depth=8, frames=FRAMES):
    game = Game(SimpleNamespace(init=init, step=lambda state, tick: state, SCHEMA=SCHEMA))
    seats = tuple(bytes([seat]) * 33 for seat in range(players))
    genesis = Genesis(Terms(Settings(schema=game.schema_json), seats, players), (b"",) * players)
    node = SimpleNamespace(checksum=lambda *_: None, snapshot=lambda *_: None)
    session = Session(node, Started(Charter(genesis, ()), 0, seats, "mesh", 0), game, Tuning())
    stream, rng, times, rows = Stream.start(genesis), random.Random(0), [], []
    for tick in range(frames):
        spots = [(rng.randrange(distinct_inputs // 2) * 2 + tick % 2) for _ in seats]  # never as before
        rows.append(tuple(game.schema.encode({"x": spot % 100, "y": spot // 100}) for spot in spots))
    for late in range(-depth, frames):
        present = late + depth
        events = [Seed(present, stream.seed(present)), Clock(present, 0, 0)]
        if late >= 0:
            events += [Provisional(late, seat, FRESH, payload) for seat, payload in enumerate(rows[late])]
        if late >= 2:
            record = TickRecord(bytes(players), rows[late - 2], tuple(range(players)))
            events.append(stream.append(record))
        began = time.perf_counter()
        for event in events:
            session.take(event)
        taken = time.perf_counter()
        session.advance()
        session.planner.effects()
        times.append(((time.perf_counter() - taken) * 1000, (taken - began) * 1000))
        assert late < 1 or session.planner.rollback == depth
    return times[100:]


def main():
    cases = {
        "8 numbers of state, buttons": (lambda players: [0] * players, 16),
        "8 numbers of state, analog sticks": (lambda players: [0] * players, 10_000),
        "the arena's state, buttons": (arena.init, 16),
    }
    print(f"{'ms':36}   frame     p99  intake   (target for the frame: {TARGET_MS})")
    for name, case in cases.items():
        frames, intakes = zip(*frame_times_ms(*case), strict=True)
        figures = (
            statistics.median(frames),
            statistics.quantiles(frames, n=100)[98],
            statistics.median(intakes),
        )
        print(f"{name:36}" + "".join(f"{figure:8.3f}" for figure in figures))


if __name__ == "__main__":
    main()
