"""Faults that other rollback libraries shipped, on whole nodes in the simulator.

A full window is in test_planner, hash seeds in test_state, and a killed game in sidecar/test_play.
"""

import random
from itertools import count

import pytest

from meshnode.game import checksum
from meshnode.sim import Match
from meshnode.sim.chain import ChainMatch
from meshnode.ticks.notices import Snapshot
from meshnode.ticks.records import FRESH
from tests.game.script import digest_game, digest_step, game_of, logging_game

RATE = 30


class Table:
    """A match whose games each draw a frame for every tick, with input that defeats prediction."""

    def __init__(self, players, tuning=None, game=None, rate=RATE, kind=Match, **options):
        self.match = kind(players, game=game or digest_game(), tick_rate=rate, **options)
        self.frozen, self.depths, self.cast = set(), [], []
        self._rng, self._spells, self._tuning = random.Random(0), count(), tuning or {}
        for player in self.match:
            player.predict(**self._tuning)
        self.match.every(1 / rate, self._frame)

    def join(self, index):
        self.match.join(index).predict(**self._tuning)

    def _frame(self):
        for player in self.match.running:
            if player.session and player.seat not in self.frozen:
                if player.seat is not None and not player.engine.leaving:
                    self._give(player)
                player.advance()
                self.depths.append(player.session.planner.rollback)

    def _give(self, player):
        spells = [next(self._spells)] if self._rng.random() < 0.2 else []
        self.cast += spells
        player.input(
            {"aim": self._rng.randrange(99)}, [{"name": "cast", "args": {"spell": s}} for s in spells]
        )

    def settle(self):
        """Stop the clock, so that predicted and final states must meet."""
        self.match.running[0].pause()
        self.match.run_for(3)
        self.frozen.clear()
        self.match.assert_agreed()
        for player in self.match.running:
            assert checksum(player.advance()) == checksum(self.match.running[0].state)


def leaving_ticks(match, seat):
    return {tick.number for player in match.running for tick in player.ticks if seat in tick.record.left}


def test_last_inputs_reach_only_one_peer():
    table = Table(4, delay_ms=20, drop_timeout_ms=500)
    match = table.match
    match.run_until(tick=20)
    for other in (1, 2):
        match.set_link(3, other, both_ways=False, loss=1.0)
    match.run_for(0.1)
    match.kill(3)
    match.run_until(lambda: leaving_ticks(match, 3))
    table.settle()
    assert len(leaving_ticks(match, 3)) == 1


@pytest.mark.parametrize("tick", [-1, 0, 10])
def test_a_player_leaves_at_the_start_or_at_the_newest_tick(tick):
    table = Table(3, delay_ms=20)
    match = table.match
    match.run_until(lambda: match[2].started and match[2].tick >= tick)
    match[2].leave()
    match.run_until(lambda: match[2].ended and leaving_ticks(match, 2))
    table.settle()
    assert len(leaving_ticks(match, 2)) == 1 and match[2].advance() == match[2].state


@pytest.mark.parametrize("tuning", [{}, {"save_every": 7, "checksum_every": 60}, {"max_prediction": 0}])
def test_no_false_desync_at_300_ms(tuning):
    table = Table(3, tuning, delay_ms=150, loss=0.03)
    table.match.run_until(tick=130)
    table.settle()
    assert (max(table.depths) >= 5) == ("max_prediction" not in tuning)


@pytest.mark.parametrize(("tuning", "named"), [({}, 41), ({"save_every": 7, "checksum_every": 60}, 60)])
def test_a_real_desync_is_named_by_tick_and_player(tuning, named):
    table = Table(3, tuning, delay_ms=150)
    match = table.match
    match[1].runner.game = game_of(lambda d, tick: digest_step(d, tick) ^ (tick.number == 41), lambda n: n)
    match.run_until(lambda: all(player.desyncs for player in match))
    assert {(player.desyncs[0].tick, player.desyncs[0].players) for player in match} == {(named, (1,))}
    first, odd, third = (player.session.state_text(named) for player in match)
    assert first == third != odd is not None


def test_rollback_works_the_same_on_the_relays_chain():
    table = Table(2, kind=ChainMatch, delay_ms=60, loss=0.03)
    table.match.run_until(tick=45)
    table.settle()
    assert max(table.depths) >= 3


def test_input_delay_changes_lose_and_double_no_command():
    game = logging_game(lambda tick: [c.args["spell"] for each in tick.inputs for c in each.commands])
    table = Table(2, game=game, delay_ms=30, loss=0.03)
    for step, delay in enumerate((6, 0, 2, 12, 1, None), 1):
        table.match.run_until(tick=15 * step)
        table.match[0].input_delay(delay)
    table.frozen = {0, 1}
    table.match.run_for(2)
    table.settle()
    assert sorted(spell for spells in table.match[0].state for spell in spells) == table.cast


@pytest.mark.parametrize("fate", [lambda match: match.freeze(2, 60), lambda match: match.kill(2)])
def test_players_do_not_notice_a_spectators_fate(fate):
    table = Table(2, delay_ms=10, spectators=1)
    match = table.match
    match.run_until(tick=10)
    table.join(2)
    match.run_until(tick=60)
    assert match[2].advance() == match[2].state
    fate(match)
    before = match[0].tick
    match.run_for(5)
    assert match[0].tick - before == pytest.approx(5 * RATE, abs=2)
    assert not any(2 in tick.record.statuses for tick in match[0].ticks[before:])


def test_a_game_that_stops_for_30_seconds_catches_up():
    table = Table(2, rate=10, delay_ms=10)
    match = table.match
    match.run_until(tick=10)
    table.frozen = {1}
    match.run_for(30)
    assert match[0].session.planner.final_tick > 300 > 20 > match[1].session.planner.final_tick
    table.frozen.clear()
    match.run_for(0.3)
    assert match[1].session.planner.predicted_tick >= match[1].tick
    table.settle()


def test_a_stall_of_more_than_255_ticks():
    table = Table(2, rate=60, delay_ms=10)
    match = table.match
    match.run_until(tick=10)
    match.partition([0])
    match.run_for(6)
    planner = match[0].session.planner
    assert planner.predicted_tick - planner.final_tick == 90
    match.heal()
    match.run_until(tick=150)
    table.settle()


def test_latency_rises_tenfold_and_falls_on_a_capped_link():
    table = Table(2, delay_ms=20, kbit_per_s=600)
    match, sent_bytes = table.match, []
    match.run_until(tick=10)
    for delay_ms in (20, 200, 20):
        match.set_link(0, delay_ms=delay_ms)
        before = match.hosts[0].sent_bytes
        match.run_for(2)
        sent_bytes.append(match.hosts[0].sent_bytes - before)
    assert max(sent_bytes) < 3 * sent_bytes[0]
    match.run_until(lambda: match[0].session.planner.predicted_tick - match[0].tick < 6, timeout_s=10)
    assert all(set(tick.record.statuses) == {FRESH} for tick in match[0].ticks[-5:])
    table.settle()


def facing_step(state, tick):
    """Keeps constants and inputs in its state, as real games do."""
    return [digest_step(state[0], tick), [*state[1][-20:], ((1, 0), tick.inputs[0].controls)]]


def test_a_late_joiner_starts_from_a_snapshot():
    table = Table(2, game=game_of(facing_step, lambda players: [0, []]), rate=10, delay_ms=10, strangers=1)
    match = table.match
    match.run_until(tick=115)
    table.join(2)
    match.run_until(lambda: match[2].ticks and 2 in match[2].ticks[-1].players)
    match.run_for(2)
    table.settle()
    assert [notice.tick for notice in match[2].notices if isinstance(notice, Snapshot)] == [100]
