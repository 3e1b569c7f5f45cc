"""What a game gets from honest nodes, in the simulator."""

import random

import pytest

from meshnode.session.node import Node
from meshnode.sim import Match
from meshnode.ticks.notices import Clock, Paused, Problem, Provisional, Seed, Waiting
from meshnode.ticks.records import FRESH, MISSING, REPEATED
from meshnode.trust.terms import Settings, Terms
from simulations.measure import percentile, play


def record(player, kind):
    seen = []
    player.observers.append(lambda event: seen.append(event) if isinstance(event, kind) else None)
    return seen


def notices(player, kind):
    return [notice for notice in player.notices if isinstance(notice, kind)]


@pytest.mark.parametrize("players", [1, 2, 3, 4])
def test_everyone_gets_the_same_ticks_messages_and_draws(players):
    match = Match(players, delay_ms=10, tick_rate=30)
    seeds = record(match[0], Seed)
    for player in match:
        player.send(b"", b"hello")
        player.draw("loot")
        player.input(payload=b"jump", tick=5)
    match.run_until(tick=130)
    match.assert_agreed()
    ticks = match[0].ticks
    assert (ticks[5].record.payloads, ticks[5].record.statuses) == (
        (b"jump",) * players,
        bytes([FRESH]) * players,
    )
    assert (ticks[6].record.payloads, ticks[6].record.statuses) == (
        (b"",) * players,
        bytes([REPEATED]) * players,
    )
    assert (len(match[0].messages), len(match[0].draws)) == (2 * players, 1)
    assert [tick.seed for tick in ticks] == [seed.seed for seed in seeds[: len(ticks)]]
    assert len(seeds) == len(ticks) + 30 == len({seed.seed for seed in seeds})


def test_a_seed_reproduces_a_run_exactly():
    def run(seed):
        match = Match(
            3, seed=seed, delay_ms=20, jitter_ms=20, loss=0.1, duplication=0.1, reordering=0.1, tick_rate=20
        )
        match.every(0.1, lambda: match[1].send(b"x"))
        match.run_until(tick=30)
        return match.now_ns, match.hosts[0].sent_bytes, match[2].ticks, match[2].messages

    assert run(1) == run(1) != run(2)


def test_messages_from_0_bytes_to_1_mib_arrive_once_and_in_order_under_loss():
    match, sizes = Match(3, tick_rate=0, delay_ms=10, loss=0.05), [0, 1, 1100, 70_000, 2**20, 0, 2**20, 5] * 4
    bodies = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    for player in match:
        player.send(*bodies)
    assert not match[0].engine.has_room
    match.run_until(lambda: all(len(player.messages) == 3 * len(bodies) for player in match))
    match.assert_agreed()
    assert [message.data for message in match[2].messages if message.sender == 1] == bodies
    times = [message.time_ns for message in match[0].messages]
    assert times == sorted(times) and {message.tick for message in match[0].messages} == {None}


def test_the_barrier_names_who_has_not_arrived_and_survives_a_restart():
    match = Match(4, delay_ms=5)
    match.kill(1)
    match.kill(3)
    match.run_for(3)
    assert notices(match[0], Waiting)[-1].missing == (1, 3) and not match[0].started
    match.join(1)
    match.run_for(2)
    match.restart(2)
    match.run_for(0.01)
    match.join(3)
    match.run_until(tick=10)
    match.assert_agreed()
    assert MISSING not in match[0].ticks[10].record.statuses


def test_a_founder_with_other_settings_is_told_which():
    def slower(terms, *arguments, **options):
        return Node(Terms(Settings(tick_rate=30), terms.seats, terms.founders), *arguments, **options)

    match = Match(2, nodes={1: slower})
    match.run_for(1)
    assert not match[0].started
    assert notices(match[0], Problem) == [
        Problem("player 1 has a different tick_rate, so you cannot play together")
    ]


def test_ticks_start_with_the_last_ready():
    match = Match(3, wait_for_ready=True)
    match[0].ready()
    match[1].ready()
    match[1].send(b"waiting")
    match.run_for(3)
    assert match[0].tick == -1 and match[0].messages
    match[2].ready()
    match.run_until(tick=0, timeout_s=0.3)


def test_pause_and_resume_take_effect_at_an_agreed_tick_while_messages_and_drops_go_on():
    match = Match(4, delay_ms=20, tick_rate=20)
    match.run_until(tick=10)
    match[1].pause()
    match.run_for(0.5)
    [paused] = notices(match[0], Paused)
    match.kill(3)
    match[2].send(b"brb")
    match.run_for(5)
    assert [(player.tick + 1, len(player.messages)) for player in match.running] == [(paused.tick, 1)] * 3
    match[2].resume()
    match.run_for(1)
    assert [notices(player, Paused) for player in match.running] == [
        [paused, Paused(False, paused.tick, 2)]
    ] * 3
    assert match[0].ticks[paused.tick].record.left == (3,)
    assert 10 < match[0].tick - paused.tick < 25
    match.assert_agreed()


def test_with_late_wait_no_input_is_ever_missing():
    match = Match(4, late="wait", delay_ms=10, tick_rate=20)
    match.run_until(tick=10)
    match.freeze(3, 2)
    match.run_for(1.9)
    assert match[0].tick < 14
    match.run_until(tick=70)
    assert all(tick.record.statuses.count(MISSING) == 0 and len(tick.players) == 4 for tick in match[0].ticks)


def test_an_input_delay_sends_early_and_can_change_with_one_input_per_tick():
    match = Match(2, input_delay=3)
    own, clocks = record(match[0], Provisional), record(match[0], Clock)
    match.run_until(tick=20)
    for delay in (8, 0):
        match[0].input_delay(delay)
        match.run_for(0.5)
        assert clocks[-1].input_delay == delay
    sent = [event.tick for event in own if event.player == 0]
    assert sent == list(range(len(sent))) and clocks[-1].next_tick == len(sent)


def test_eight_players_at_25_ms_are_provisional_in_one_hop_and_final_within_100_ms():
    result = play(Match(8, delay_ms=25), 1.5, warm_up=1.2)
    assert max(result.provisional_ms) < 25.1 and percentile(result.final_ms, 0.5) <= 100


def test_a_distant_player_lands_its_inputs_and_slows_nobody_across_epochs():
    match = Match(4, delay_ms=25, tick_rate=30, epoch_events=8)
    match.set_link(3, delay_ms=150)
    result = play(match, 7, watched=range(3), warm_up=3)
    assert result.landed_share(range(4)) >= 0.99 and result.ticks_per_s > 28.5
    assert [player.engine.input_delay for player in match] == [0, 0, 0, 4]
    assert match[0].engine.attendance.journal.history.epoch >= 3


def test_epoch_changes_make_no_input_late_and_lose_or_double_no_message():
    match, sent = Match(4, delay_ms=25, jitter_ms=10, loss=0.02, tick_rate=30, epoch_events=8), []
    match.every(0.02, lambda: len(sent) < 400 and (sent.append(b"%d" % len(sent)), match[1].send(sent[-1])))
    match.run_until(tick=270)
    assert match[0].engine.attendance.journal.history.epoch >= 3
    assert not any(MISSING in tick.record.statuses for tick in match[0].ticks)
    assert [message.data for message in match[3].messages] == sent
    match.assert_agreed()


def test_clocks_that_drift_or_jump_by_hours_leave_the_pace_alone():
    match = Match(4, delay_ms=10, tick_rate=10)
    for seat, drift_ppm in enumerate([-500, 0, 500, 3000]):
        match.skew_clock(seat, drift_ppm=drift_ppm)
    match.run_for(2)
    match.skew_clock(1, jump_s=3 * 3600)
    result = play(match, 30, warm_up=2)
    assert result.ticks_per_s == pytest.approx(10, rel=0.01) and result.landed_share(range(4)) == 1


def test_a_capped_link_whose_latency_rises_tenfold_recovers():
    match = Match(3, delay_ms=20, kbit_per_s=400, tick_rate=30)
    match.run_for(2)
    match.set_link(2, delay_ms=200)
    assert play(match, 4, warm_up=0).kbit_per_s < 400
    match.set_link(2, delay_ms=20)
    result = play(match, 2, warm_up=4)
    assert percentile(result.final_ms, 0.5) < 120 and result.ticks_per_s > 28


def test_a_member_so_slow_that_each_turn_brings_a_final_round_still_plays():
    match = Match(4)
    match.run_until(tick=5)
    slow = match.hosts[3]
    after_turn = slow.after_turn
    slow.after_turn = lambda: (after_turn(), match.freeze(3, 0.02))
    match.every(0.005, lambda: match[0].send(b"chatter"))
    match.run_for(0.2)
    match[3].send(b"slow")
    match.run_until(lambda: any(message.data == b"slow" for message in match[0].messages), timeout_s=0.5)
    match.assert_agreed()
