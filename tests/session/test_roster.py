"""Leaving, crashing, returning and joining, in the simulator."""

import random

import pytest

from meshnode.game.player import assert_agreed
from meshnode.session.log import StreamLog
from meshnode.session.node import Node
from meshnode.sim import Match
from meshnode.sim.dishonest import LyingSource
from meshnode.sim.notarized import NotarizedMatch
from meshnode.ticks.notices import Checkpointed, Ended, Seated, Snapshot, Status
from meshnode.ticks.records import MISSING, RosterRecord
from meshnode.ticks.stream import RosterChange
from simulations.measure import play
from tests.session.test_playing import notices, record


def started(players, kind=Match, **options):
    match = kind(players, **{"delay_ms": 10, "tick_rate": 20, **options})
    match.run_until(tick=10)
    return match


def plays(match, seat, watcher=0):
    """Whether `seat` had an input in the watcher's newest tick."""
    ticks = match[watcher].ticks
    tick = ticks[-1] if ticks else None
    return tick and seat in tick.players and tick.record.statuses[tick.players.index(seat)] != MISSING


def goes_on(match):
    match.run_until(tick=max(player.tick for player in match.running) + 10, timeout_s=2)
    match.assert_agreed()


def test_players_leave_one_by_one_down_to_the_last():
    match = started(4)
    for seat in (3, 0, 2):
        match[seat].input(payload=b"last words", tick=match[seat].tick + 20)
        match[seat].send(b"bye")
        match[seat].leave()
        match.run_until(lambda seat=seat: match[seat].ended, timeout_s=2)
        goes_on(match)
        assert match[seat].ended == Ended("left", match[seat].tick)
        assert match[1].ticks[match[seat].tick + 1].record.left == (seat,)
    assert [message.sender for message in match[1].messages] == [3, 0, 2]
    assert sum(tick.record.payloads.count(b"last words") for tick in match[1].ticks) == 3


@pytest.mark.parametrize("players", [1, 2, 3, 5])
def test_everyone_leaves_at_once_and_has_a_signed_end(players):
    match = started(players, loss=0.1, spectators=1)
    match.join(players)
    match.run_for(1)
    for seat in range(players):
        match[seat].leave()
    match.run_until(lambda: all(player.ended for player in match), timeout_s=3)
    match.assert_agreed()
    assert [player.ended.reason for player in match] == ["left"] * players + ["everyone has left"]
    assert all(notices(player, Checkpointed)[-1].checkpoint.statement.closing for player in match)


def test_a_player_leaves_before_tick_0():
    match = Match(2, delay_ms=10)
    match[1].send(b"sorry")
    match[1].leave()
    match.run_until(lambda: match[0].tick > 5)
    assert match[1].ended == Ended("left", None) and match[0].ticks[0].record.left == (1,)
    assert match[0].messages[0].data == b"sorry"


def test_one_of_four_dies_with_no_pause_and_is_dropped_at_an_agreed_tick():
    match = started(4, tick_rate=60)
    killed_at = match[0].tick
    match.network.at(match.now_ns + 10**8, match.kill, 3)
    assert play(match, 4, watched=range(3), warm_up=0).longest_gap_ms < 250
    [dropped] = [tick.number for tick in match[0].ticks if tick.record.left == (3,)]
    assert 3 < (dropped - killed_at) / 60 < 3.6
    match.assert_agreed()


def test_a_players_last_inputs_reach_only_one_peer_before_it_dies():
    match = started(4)
    match.network.partition([[match.keys[3]], match.keys[1:3]])
    match[3].input(payload=b"dying breath")
    match.run_for(0.06)
    match.kill(3)
    match.run_for(4)
    match.assert_agreed()
    assert sum(b"dying breath" in tick.record.payloads for tick in match[2].ticks) == 1


def test_one_of_three_dies_and_two_hand_over():
    match = started(3)
    match.kill(0)
    match.run_for(2)
    status = notices(match[1], Status)[-1]
    assert (status.mode, status.missing) == ("stalled", (0,))
    match.run_until(lambda: match[1].ticks[-1].players == (1, 2), timeout_s=1.6)
    goes_on(match)
    assert notices(match[1], Status)[-1].mode == "mesh"


def test_one_of_two_dies_and_the_match_ends_after_the_timeout():
    match = started(2, stall_timeout_ms=10_000)
    match.kill(1)
    match.run_for(10)
    assert not match[0].ended
    match.run_for(2)
    signed = [each.checkpoint.statement for each in match[0].notices if isinstance(each, Checkpointed)]
    assert match[0].ended == Ended("stalled", signed[-1].ticks - 1)


@pytest.mark.parametrize(("players", "killed"), [(2, [1]), (3, [1, 2]), (4, [0, 3])])
def test_with_a_relay_the_survivors_go_on(players, killed):
    match = started(players, NotarizedMatch)
    for seat in killed:
        match.kill(seat)
    match.run_for(3.5)
    goes_on(match)


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize("down_s", [0, 5])
def test_a_restarted_player_comes_back_and_never_forks(players, down_s):
    match, echoes = started(players), []
    match.network.scheduler = lambda sender, receiver, frame: echoes.append((sender.key, frame)) or 0
    match.run_for(0.5)
    match.network.scheduler = None
    match.kill(1)
    match.run_for(down_s)
    match.join(1).send(b"back")
    # Its peers echo everything that they heard from its old process.
    own = [frame for key, frame in echoes if key == match.keys[1]]
    echo = [frame for frame in own if frame[2] == 0]
    match.every(0.3, lambda: [match.network.send(match.hosts[0], match.keys[1], frame) for frame in echo])
    match.run_until(lambda: match[0].messages and plays(match, 1), timeout_s=3)
    goes_on(match)
    assert echo and match[1].ticks[0].number == 0
    assert not any(player.engine.attendance.sitting.current.gossip.graph.forks for player in match)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_a_player_returns_from_a_long_freeze_and_loses_no_message(players):
    match = started(players, epoch_events=8)
    match[1].send(b"before")
    match.freeze(1, 20)
    match.run_for(20)
    match[1].send(b"after")
    match.run_until(lambda: len(match[0].messages) == 2 and plays(match, 1), timeout_s=3)
    goes_on(match)
    assert [message.data for message in match[1].messages] == [b"before", b"after"]


def test_a_node_that_slept_through_epochs_that_the_others_have_pruned_gets_the_same_order():
    match = started(4, epoch_events=8, drop_timeout_ms=20_000)
    match.freeze(3, 7)
    match.run_for(7)
    epochs = [player.engine.attendance.journal.history.epoch for player in match]
    assert epochs[0] >= epochs[3] + 2
    match.run_until(lambda: plays(match, 3), timeout_s=2)
    goes_on(match)
    assert all(tick.players == (0, 1, 2, 3) for tick in match[3].ticks)


def test_an_even_split_stalls_both_sides_until_it_heals():
    match = started(4)
    match.partition([0, 1])
    match.run_for(1)
    ticks = [player.tick for player in match]
    match.run_for(15)
    assert [player.tick for player in match] == ticks
    match.heal()
    match.run_for(1.5)
    goes_on(match)
    assert match[0].ticks[-1].players == (0, 1, 2, 3)


def test_a_player_who_got_further_than_the_handover_is_told_the_last_tick_that_stands():
    told = 0
    for offset_s in (0.005, 0.015, 0.025, 0.035, 0.045):  # at one of these, only it has the deciding event
        match = started(3)
        match.run_for(offset_s)
        for other in (0, 1):
            match.set_link(2, other, both_ways=False, loss=1.0)
        match.run_for(5)
        match.network.links.clear()  # it has to ask for the handover
        match.run_for(2)
        statements = [notice.checkpoint.statement for notice in notices(match[0], Checkpointed)]
        [handover] = [statement for statement in statements if statement.is_handover]
        if match[2].ended:
            told += 1
            assert match[2].ended.last_tick == handover.ticks - 1 < match[2].tick
        goes_on(match)
    assert told


@pytest.mark.parametrize("founders", [1, 2, 4])
def test_a_late_player_gets_every_tick_and_a_seat(founders):
    match = started(founders, late_players=1, epoch_events=8)
    match[0].send(b"early")
    match.run_for(5)
    match.join(founders)
    match.run_until(lambda: plays(match, founders), timeout_s=2.6)
    goes_on(match)
    assert match[founders].messages[0].data == b"early"
    assert [tick.record.joined for tick in match[0].ticks if tick.record.joined] == [(founders,)]


def test_strangers_take_the_open_seats_until_the_match_is_full():
    match = started(2, strangers=3, open_seats=2)
    match.run_for(3)
    match.join(3)
    match.join(2)
    match.run_until(lambda: plays(match, 2) and plays(match, 3), timeout_s=5)
    goes_on(match)
    seats = {notice.key: notice.player for notice in notices(match[0], Seated)}
    assert [match[index].seat for index in (2, 3)] == [seats[match.keys[2]], seats[match.keys[3]]]
    assert (
        match[2].ticks[0].number == 0
        and notices(match[2], Checkpointed)[:3] == notices(match[3], Checkpointed)[:3]
    )
    match.join(4)
    match.run_until(lambda: match[4].ended, timeout_s=2)
    assert match[4].ended == Ended("the match is full", None)


def test_without_ticks_a_roster_change_takes_effect_at_a_message_index():
    match = Match(3, tick_rate=0)
    changes = [record(player, RosterChange) for player in match]
    match[2].send(b"one", b"two")
    match[2].leave()
    match.run_until(lambda: match[2].ended)
    assert changes[0] == changes[1] == [RosterChange(2, RosterRecord((), (2,)))]
    assert match[2].ended.last_tick is None


@pytest.mark.parametrize("seed", range(3))
def test_the_roster_changes_at_random_moments_and_each_message_comes_once(seed):
    match, rng, sent = started(2, seed=seed, late_players=3, jitter_ms=10, loss=0.02), random.Random(seed), []
    match.every(0.05, lambda: (sent.append(b"%d" % len(sent)), match[0].send(sent[-1])))
    for _ in range(12):
        seat = rng.randint(1, 4)
        match[seat].leave() if seat in match.hosts and match.hosts[seat].is_alive else match.join(seat)
        match.run_for(rng.uniform(0, 1))
    count = len(sent)
    match.run_until(lambda: all(len(player.messages) >= count for player in match.running), timeout_s=3)
    assert [message.data for message in match[0].messages][:count] == sent[:count]
    assert "stalled" not in {status.mode for status in notices(match[0], Status)}
    assert_agreed([*match, *match.former])


def test_a_spectator_verifies_the_stream_and_slows_nobody():
    match = started(2, spectators=2)
    match.join(2)
    match.join(3)
    with pytest.raises(ValueError, match="only watches"):
        match[2].send(b"hi")
    match.run_for(2)
    match.freeze(2, 3)
    match.kill(3)
    assert play(match, 3, watched=[0, 1], warm_up=0).longest_gap_ms < 75
    match.run_for(1)
    assert match[2].seat is None and match[0].tick - match[2].tick < 10
    assert {tick.players for tick in match[2].ticks} == {(0, 1)}
    match.assert_agreed()


@pytest.mark.parametrize("kind", ["late_players", "strangers", "spectators"])
def test_a_joiner_starts_from_a_snapshot_that_the_members_agreed_on(kind):
    match = started(4, game="horse_race", nodes={0: LyingSource}, epoch_events=8, **{kind: 1})
    match.every(0.1, lambda: match[1].input({"press": True}))
    match[3].leave()
    match.run_until(tick=70)
    for player in match.running:
        player.observers.append(
            lambda event, player=player: getattr(event, "number", 0) == 80 and player.snapshot()
        )
    match.run_until(tick=100)
    match.set_link(4, 0, delay_ms=1)  # the liar is nearest, so it is asked first
    match.join(4)
    match.run_until(lambda: match[4].tick > 160, timeout_s=6)
    assert [snapshot.tick for snapshot in notices(match[4], Snapshot)] == [80]
    assert match[4].ticks[0].number == 81
    assert match[4].state.strides[1] > 50
    match.assert_agreed()


@pytest.mark.parametrize("is_past", [False, True])
def test_past_the_limit_of_roster_changes_a_joiner_plays_from_the_start(monkeypatch, is_past):
    monkeypatch.setattr("meshnode.session.log.MAX_ROSTER_CHANGES", 1 if is_past else 2)
    match = started(3, spectators=1)
    match[2].leave()
    match.run_until(tick=40)
    for player in match.running:
        player.engine.snapshot(35, b"state")
    match.run_for(1)
    match.join(3)
    match.run_until(tick=120)
    assert match[3].ticks[0].number == (0 if is_past else 36)


def test_a_snapshot_that_too_few_members_back_is_not_served():
    match = started(3, spectators=1)
    for seat, data in enumerate([b"ours", b"ours", b"mine"]):
        match[seat].engine.snapshot(5, data)
    match.run_for(1)
    match.join(3)
    match.run_until(tick=40)
    assert match[3].ticks[0].number == 0


def test_catching_up_ends_by_way_of_another_peer_when_one_lies_or_has_dropped_its_log():
    def forgetful(*arguments, **options):
        return Node(*arguments, log=StreamLog(max_bytes=500), **options)

    match = started(4, late_players=1, nodes={0: LyingSource, 1: forgetful}, epoch_events=8)
    match.run_for(5)
    match.set_link(4, 0, delay_ms=1)
    match.set_link(4, 1, delay_ms=2)
    match.join(4)
    match.run_until(lambda: plays(match, 4, watcher=2), timeout_s=5)
    goes_on(match)
    assert match[4].ticks[0].number == 0 and not match[4].messages


def test_a_founder_who_leaves_during_the_start_stalls_nobody():
    starts = 0
    for leave_ms in range(0, 200, 10):
        match = Match(2, delay_ms=20, tick_rate=10)
        match.set_link(0, 1, both_ways=False, delay_ms=45)
        match.run_for(leave_ms / 1000)
        match[1].leave()
        match.run_for(2)
        assert match[1].ended and (match[0].tick >= 5 or not match[0].started), leave_ms
        starts += bool(match[0].started)
    assert 0 < starts < 20


def test_a_source_at_its_rate_limit_goes_on_as_soon_as_it_may(monkeypatch):
    monkeypatch.setattr("meshnode.session.catchup.SERVED_BYTES_PER_SECOND", 4 << 20)
    match = Match(1, spectators=1, tick_rate=0, window_kib=4096)
    for _ in range(40):
        match[0].send(bytes(100_000))
    match.run_for(3)
    match.join(1)
    match.run_until(lambda: len(match[1].messages) == 40, timeout_s=1.3)
    match.assert_agreed()


@pytest.mark.parametrize(("players", "returns"), [(2, True), (3, True), (3, False)])
def test_a_crash_just_as_a_joiner_is_admitted_does_not_end_the_match(players, returns):
    for crash_ms in range(160, 300, 20):
        match = Match(players, late_players=1, delay_ms=40, tick_rate=10, drop_timeout_ms=1000)
        match.run_for(2.5)
        match.join(players)
        match.run_for(crash_ms / 1000)
        match.kill(0)
        if returns:
            match.join(0)
        match.run_until(tick=match[1].tick + 10, timeout_s=8)
        match.assert_agreed()
