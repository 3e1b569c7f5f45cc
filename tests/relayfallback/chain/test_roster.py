"""Players and the relay come and go. Each replay rests on the checkpoints that a client emitted."""

import pytest

from meshnode.replay.recorder import Recorder
from meshnode.replay.verdict import verify
from meshnode.sim.chain import ChainMatch, ChainTrial
from meshnode.ticks.notices import Checkpointed, Ended, Seated, Status
from meshnode.ticks.records import MISSING
from meshnode.ticks.stream import RosterChange, Tick


@pytest.fixture
def record(tmp_path):
    """Records a player, and gives a function that closes and verifies its replay."""

    def start(match, index):
        path = tmp_path / f"{index}.replay"
        recorder = Recorder(path, match.identities[index])
        match[index].observers.append(lambda event: recorder.take([event]))

        def finish():
            recorder.close()
            return verify(path)

        return finish

    return start


def changes(player):
    return [
        (tick.record.joined, tick.record.left)
        for tick in player.ticks
        if tick.record.joined or tick.record.left
    ]


def assert_whole(verdict, player):
    assert (verdict.valid, verdict.complete) == (True, True), verdict.reason
    assert (verdict.ticks, verdict.hash) == (len(player.ticks), player.ticks[-1].hash.hex())


@pytest.mark.parametrize("together", [True, False])
def test_all_that_a_leaver_said_arrives_and_its_replay_is_whole(record, together):
    match = ChainMatch(4, tick_rate=20, delay_ms=20, loss=0.05, spectators=1)
    match.join(4)
    finishes = [record(match, index) for index in range(5)]
    match.run_until(tick=10)
    match[0].send(b"bye")
    match[0].input(payload=b"last")
    for index in range(4):
        match[index].leave()
        match.run_for(0 if together else 1)
    match.run_until(lambda: not match.running, timeout_s=3)
    match.assert_agreed()
    assert [player.ended.reason for player in match] == ["left"] * 4 + ["every player has left"]
    assert [message.data for message in match[4].messages] == [b"bye"]
    assert any(tick.record.payloads[0] == b"last" for tick in match[4].ticks)
    for finish, player in zip(finishes, match, strict=True):
        assert_whole(finish(), player)
    match.run_until(lambda: match.relay.ended, timeout_s=3)


@pytest.mark.parametrize("late", ["lapse", "wait"])
def test_one_of_two_is_killed_and_the_other_plays_on(record, late):
    match = ChainMatch(2, tick_rate=20, delay_ms=20, late=late)
    finish = record(match, 0)
    match.run_until(tick=10)
    match.kill(1)
    match.run_until(lambda: changes(match[0]) == [((), (1,))], timeout_s=4)
    assert any(isinstance(notice, Status) and notice.missing == (1,) for notice in match[0].notices)
    match.run_until(tick=match[0].tick + 20, timeout_s=1.5)
    match[0].leave()
    match.run_until(lambda: match[0].ended)
    assert_whole(finish(), match[0])


def test_a_player_who_leaves_just_after_the_other_died_still_gets_a_whole_replay(record):
    match = ChainMatch(2, tick_rate=20)
    finish = record(match, 0)
    match.run_until(tick=10)
    match.kill(1)
    match[0].leave()
    match.run_until(lambda: match[0].ended, timeout_s=5)
    assert_whole(finish(), match[0])


def test_play_outlives_a_supermajority_and_proof_resumes_when_they_return(record):
    match = ChainMatch(4, tick_rate=10)
    finish = record(match, 0)
    match.run_until(tick=5)
    for index in (1, 2, 3):
        match.kill(index)
    match.run_until(tick=70)
    assert not any(isinstance(notice, Checkpointed) for notice in match[0].notices)
    match.join(2)
    match.run_until(tick=90)
    match[0].leave()
    match.run_until(lambda: match[0].ended)
    assert_whole(finish(), match[0])


@pytest.mark.parametrize("away_s", [0.05, 5])
def test_a_restarted_player_gets_the_whole_match_and_speaks_again(away_s):
    match = ChainMatch(3, tick_rate=20, delay_ms=10)
    match[2].send(b"first life")
    match.run_until(tick=20)
    match.kill(2)
    match.run_for(away_s)
    match.join(2).send(b"second life")
    match.run_until(tick=match[0].tick + 30)
    match.assert_agreed()
    assert [message.data for message in match[2].messages] == [b"first life", b"second life"]
    assert changes(match[0]) == ([((), (2,)), ((2,), ())] if away_s > 3 else [])
    assert MISSING not in match[0].ticks[-1].record.statuses


def test_a_dropped_player_returns_by_itself_and_loses_nothing():
    match = ChainMatch(2, tick_rate=20, delay_ms=10)
    match.run_until(tick=5)
    match.partition([1])
    match[1].send(b"from outside")
    match[1].input(payload=b"order")
    match.run_for(5)
    assert match[1].notices[-1].mode == "stalled"
    match.heal()
    match.run_until(tick=match[0].tick + 20)
    match.assert_agreed()
    assert changes(match[1]) == [((), (1,)), ((1,), ())]
    assert [message.data for message in match[0].messages] == [b"from outside"]
    assert sum(b"order" in tick.record.payloads for tick in match[0].ticks) == 1


def test_late_players_and_strangers_take_seats_until_none_is_free(record):
    match = ChainMatch(2, tick_rate=20, late_players=1, strangers=2, open_seats=1)
    match.run_until(tick=10)
    match.join(3)
    finish = record(match, 3)
    match.run_for(1)
    match.join(2)
    match.join(4)
    match.run_until(tick=50)
    assert [player.seat for player in match] == [0, 1, 2, 3, None]
    assert match[4].ended == Ended("the relay refused: the match has no free seat", None)
    assert Seated(3, match.keys[3]) in match[0].notices
    assert changes(match[3]) == [((3,), ()), ((2,), ())]
    match[3].leave()
    match.run_until(lambda: match[3].ended)
    assert_whole(finish(), match[3])


def test_with_no_ticks_a_roster_change_has_a_message_index():
    match = ChainMatch(2, tick_rate=0, late_players=1)
    match[0].send(b"a", b"b")
    match.run_for(1)
    match.join(2).send(b"c")
    match.run_until(lambda: len(match[0].messages) == 3)
    (change,) = (notice for notice in match[0].notices if isinstance(notice, RosterChange))
    assert (change.index, change.record.joined) == (2, (2,))


def test_a_spectator_only_watches_and_may_vanish():
    match = ChainMatch(2, tick_rate=20, spectators=1)
    match.run_until(tick=30)
    spectator = match.join(2)
    with pytest.raises(ValueError, match="only watches"):
        spectator.send(b"hello")
    match.run_until(tick=40)
    match.assert_agreed()
    match.freeze(2, 60)
    match.run_for(5)
    assert all(len(tick.players) == 2 and MISSING not in tick.record.statuses for tick in match[0].ticks)


@pytest.mark.parametrize("down_s", [0.01, 1, 10])
def test_a_restarted_relay_goes_on_with_no_gap_no_miss_and_no_drop(record, down_s):
    match = ChainMatch(3, tick_rate=20, delay_ms=15, late_players=1)
    finish = record(match, 0)
    match.run_until(tick=5)
    match.join(3)
    match.run_until(tick=30)
    for number in range(3):
        match[1].send(b"%d" % number)
        match[1].input(payload=b"%d" % number)
        match.run_for(0.02)
        match.kill_relay()
        match.run_for(down_s)
        match.restart_relay()
        match.run_until(tick=match[0].tick + 50)
    match.assert_agreed()
    assert changes(match[0]) == [((3,), ())]
    assert [message.data for message in match[0].messages] == [b"0", b"1", b"2"]
    assert b"".join(tick.record.payloads[1] for tick in match[0].ticks) == b"012"
    assert all(MISSING not in tick.record.statuses for tick in match[0].ticks[30:])
    match[0].leave()
    match.run_until(lambda: match[0].ended)
    assert_whole(finish(), match[0])
    assert [event for event in match.audit() if isinstance(event, Tick)][: len(match[0].ticks)] == match[
        0
    ].ticks


def test_with_the_relay_gone_a_client_stalls_and_then_ends_and_a_leaver_goes_at_once():
    match = ChainMatch(2, tick_rate=10, stall_timeout_ms=8000)
    match.run_until(tick=5)
    match.kill_relay()
    match.run_for(3)
    assert match[0].notices[-1].mode == "stalled"
    match[1].leave()
    match.run_until(lambda: match[1].ended, timeout_s=0.1)
    match.run_until(lambda: match[0].ended, timeout_s=6)
    assert match[0].ended == Ended("the relay does not answer", match[0].tick)


def test_a_match_that_everyone_abandons_ends():
    match = ChainMatch(2, tick_rate=10, stall_timeout_ms=5000)
    match.run_until(tick=5)
    match.kill(0)
    match.kill(1)
    match.run_until(lambda: match.relay.ended, timeout_s=8)
    assert match.audit()[-1].reason == "the relay has heard no player for the stall timeout"
    assert match.audit()[-1].last_tick < 20


def test_a_match_that_fills_its_share_of_the_store_ends_with_whole_replays(record):
    match = ChainMatch(2, tick_rate=20)
    match.restart_relay(max_stored_bytes=10_000)
    finish = record(match, 0)
    match.run_until(lambda: not match.running)
    assert match[0].ended.reason == "the match has filled the 10000 bytes that the relay stores"
    assert match.relay.stored_bytes < 13_000
    assert_whole(finish(), match[0])


@pytest.mark.parametrize("seed", range(16))
def test_a_fault_schedule_breaks_no_promise(seed):
    ChainTrial(seed).run()


def test_a_relay_that_may_have_lost_ticks_ends_the_match_and_signs_no_more():
    match = ChainMatch(2, tick_rate=10)
    match.run_until(tick=5)
    match.kill_relay()
    links = list(match.log.read())
    match.store.boot = "another boot"
    match.restart_relay()
    match.run_until(lambda: all(player.ended for player in match), timeout_s=2)
    assert all("its machine went down" in player.ended.reason for player in match)
    assert list(match.log.read()) == links
