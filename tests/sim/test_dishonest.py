"""One cheat among four cannot split, stop or slow the rest."""

import pytest

from meshnode.game.player import assert_agreed
from meshnode.sim import Match
from meshnode.sim.dishonest import CHEATS, Censor, Forker, adversarial_scheduler
from simulations.measure import play

HONEST = range(3)


@pytest.mark.parametrize("name", CHEATS)
def test_the_honest_agree_keep_their_pace_and_land_their_inputs(name):
    match = Match(4, delay_ms=15, tick_rate=20, nodes={3: CHEATS[name]})
    result = play(match, 4, watched=HONEST)
    assert_agreed(match[seat] for seat in HONEST)
    assert result.ticks_per_s == pytest.approx(20, abs=1.3) and result.landed_share(HONEST) == 1
    assert (3 in match[0].ticks[-1].players) == ("fork" not in name)


def test_a_forker_is_dropped_for_good():
    match = Match(4, delay_ms=15, tick_rate=10, nodes={3: Forker}, stall_timeout_ms=5000)
    match.run_until(lambda: match[0].tick > 0 and match[0].ticks[-1].players == (0, 1, 2), timeout_s=4)
    match.restart(3)
    match.run_until(lambda: match[3].ended, timeout_s=8)
    assert match[3].ended.reason == "not admitted" and match[0].ticks[-1].players == (0, 1, 2)


def test_two_honest_nodes_under_one_key_are_evicted_as_a_forker():
    match = Match(4, delay_ms=15, jitter_ms=5, tick_rate=10)
    match.kill(3)
    match.spawn(3, entropy_seed=1)
    match.spawn(3, entropy_seed=1)
    match.run_until(lambda: match[0].tick > 0 and match[0].ticks[-1].players == (0, 1, 2), timeout_s=2.5)
    match.run_until(tick=30)
    match.assert_agreed()


def test_a_censor_on_the_nearest_route_is_gone_around():
    match = Match(4, delay_ms=15, tick_rate=20, nodes={3: Censor})
    match.network.partition([[match.keys[0]], [match.keys[1]]])
    match.set_link(3, delay_ms=1)
    assert play(match, 3, watched=HONEST).landed_share(HONEST) == 1


def test_an_adversary_that_schedules_every_packet_cannot_stop_the_match():
    match = Match(4, delay_ms=5, tick_rate=10, epoch_events=8)
    match.network.scheduler = adversarial_scheduler(seed=1)
    match.run_until(tick=80, timeout_s=12)
    match.assert_agreed()
