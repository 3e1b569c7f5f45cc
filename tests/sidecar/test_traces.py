"""Short slices of `python -m benchmarks traces`."""

from pathlib import Path

import pytest

from benchmarks.traces import play_trace
from meshnode.inputs import Schema
from meshnode.inputs.traces import read_trace, strategy_trace

DOOM = Path(__file__).parents[3] / "shared/data/traces/doom_deathmatch_4p.jsonl"


@pytest.mark.skipif(not DOOM.exists(), reason="the shared traces are absent")
async def test_four_sidecars_play_doom():
    trace = read_trace(DOOM, Schema.load(DOOM.with_suffix(".schema.json")))
    # In lockstep an input lands whatever the load; the benchmark counts them against the clock.
    played = await play_trace(trace, 35, ticks=35, late="wait", drop_timeout_ms=60_000)
    assert (played.ticks_are_equal, played.share_on_time) == (True, 1)


async def test_six_strategy_players_lose_packets_and_no_command():
    played = await play_trace(strategy_trace(60), 30, options=["--loss", 0.05], drop_timeout_ms=60_000)
    assert played.commands > 10
    assert played.ticks_are_equal and played.commands_arrived_once
