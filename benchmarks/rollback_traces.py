"""Rollback depth and frequency on recorded play, in the simulator, checked against a plain run.

    python benchmarks/rollback_traces.py [--ticks N] [--rtt MS ...] [TRACE.jsonl ...]

A trace's schema is the file beside it, NAME.schema.json. The default is the generated strategy match.
"""

import argparse
import statistics
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

from meshnode.inputs import Schema
from meshnode.inputs.traces import read_trace, strategy_trace
from meshnode.sim import Match

LOSS = 0.05
TICK_RATES = {"doom_deathmatch_4p": 35}


def init(players):
    return {"digest": 0, "buttons": [0] * players}


def step(state, tick):
    """Every byte of input counts. A new press or a command makes a sound, and the fair order settles ties."""
    actors = []
    for each in tick.inputs:
        state["digest"] = crc32(each.payload + b"|", state["digest"])
        buttons = each.controls.get("buttons", 0)
        if each.commands or buttons & ~state["buttons"][each.player]:
            actors.append(each.player)
            tick.once(("once", tick.number, each.player))
            tick.when_final(("final", tick.number, each.player))
        state["buttons"][each.player] = buttons
    if len(actors) > 1:
        state["digest"] ^= min(actors, key=tick.order.index) + tick.random.next_u32()
    return state


@dataclass
class Outcome:
    depths: list[int] = field(default_factory=list)  # of every frame of every player
    effects: int = 0
    undone_effects: int = 0  # fired by `once` in a tick that turned out otherwise


def load(path):
    return read_trace(path, Schema.load(path.with_suffix(".schema.json")))


def play(trace, rtt_ms, ticks, tick_rate=60, first_tick=0):
    """Raises AssertionError unless every player ends as the plain run does."""
    game = SimpleNamespace(init=init, step=step, SCHEMA=trace.schema)
    link = {"delay_ms": max(rtt_ms / 2, 0.1), "jitter_ms": rtt_ms / 20, "loss": LOSS}
    match = Match(trace.players, game=game, tick_rate=tick_rate, **link)
    outcome, fired, plain = Outcome(), [Counter() for _ in match], [set() for _ in match]

    def frame(seat):
        player = match[seat]
        if player.session is None:
            return
        planner = player.session.planner
        if planner.predicted_tick + 1 < ticks:
            player.input(**trace.inputs[seat][first_tick + planner.predicted_tick + 1])
        player.advance()
        fired[seat].update(planner.effects())
        if 0 <= planner.predicted_tick < ticks:
            outcome.depths.append(planner.rollback)

    for seat, player in enumerate(match):
        player.predict()
        player.observers.append(lambda _, seat=seat: plain[seat].update(match[seat].runner.effects))
        match.every(1 / tick_rate, lambda seat=seat: frame(seat))
        match.run_for(1 / tick_rate / trace.players)  # frames are out of step with each other
    match.run_until(tick=ticks)
    match[0].pause()
    match.run_for(3)
    match.assert_agreed()
    for player, effects, standing in zip(match, fired, plain, strict=True):
        assert player.advance() == player.state == match[0].state
        assert set(effects.values()) == {1} and effects.keys() >= standing
        undone = effects.keys() - standing
        assert all(kind == "once" for kind, *_ in undone)
        outcome.effects += len(standing) // 2
        outcome.undone_effects += len(undone)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--ticks", type=int, default=1_000_000)
    parser.add_argument("--rtt", type=int, nargs="+", default=[0, 50, 150, 300])
    asked = parser.parse_args()
    traces = {path.stem: load(path) for path in asked.traces} or {"strategy": strategy_trace()}
    print(
        "| trace | ticks | round trip, ms | frames that roll back | median depth | deepest | effects undone |"
    )
    for name, trace in traces.items():
        for rtt_ms in asked.rtt:
            ticks = min(asked.ticks, trace.ticks)
            outcome = play(trace, rtt_ms, ticks, TICK_RATES.get(name, 60))
            depths = [depth for depth in outcome.depths if depth]
            print(
                f"| {name} | {ticks} | {rtt_ms} | {len(depths) / len(outcome.depths):.0%} "
                f"| {statistics.median_low(depths)} | {max(depths)} "
                f"| {outcome.undone_effects} beside {outcome.effects} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
