from functools import cache
from pathlib import Path

import pytest

from benchmarks.rollback_traces import TICK_RATES, load, play
from meshnode.inputs.traces import strategy_trace

TRACES = Path(__file__).resolve().parents[3] / "shared" / "data" / "traces"


@cache
def stretch_of(name):
    """A trace, and where a lively stretch of it begins."""
    if name == "strategy":
        return strategy_trace(players=3), 0
    if not TRACES.is_dir():
        pytest.skip("the recorded traces in ../shared/data are absent")
    return load(TRACES / f"{name}.jsonl"), 1000


@pytest.mark.parametrize("rtt_ms", [0, 50, 150, 300])
@pytest.mark.parametrize("name", ["doom_deathmatch_4p", "melee_2p", "strategy"])
def test_rollback_ends_as_the_plain_run_with_each_effect_once(name, rtt_ms):
    trace, first_tick = stretch_of(name)
    outcome = play(trace, rtt_ms, 60, TICK_RATES.get(name, 60), first_tick)
    assert outcome.effects and any(outcome.depths)
