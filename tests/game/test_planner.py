import random
from collections import Counter

import pytest

from meshnode.game import checksum
from meshnode.game.planner import MAX_TICKS_PER_FRAME, Tuning
from meshnode.game.requests import Advance, Checksum, Load, Save
from meshnode.ticks.notices import Ended, Paused, Snapshot
from meshnode.ticks.records import REPEATED, DrawRecord, MessagesRecord, pack_messages
from tests.game.script import Script, digest_game, game_of, logging_game


def aims():
    return logging_game(lambda tick: [each.controls["aim"] for each in tick.inputs])


def test_a_local_input_shows_on_the_next_frame():
    script = Script(aims())
    script.clock(0)
    assert script.frame() == [[0, 0]]
    script.session.give(script.encode({"aim": 5}))
    assert script.frame() == [[5, 0]]


def test_a_tap_between_ticks_stays_in_the_prediction():
    script = Script(logging_game(lambda tick: tick.inputs[0].controls["run"]))
    script.clock(0)
    for run in (True, False):
        script.session.give(script.encode({"run": run}))
        assert script.frame() == [True]


def test_input_delay_holds_the_present_back():
    script = Script(aims())
    script.clock(5, input_delay=3)
    script.session.give(script.encode({"aim": 5}))
    assert script.frame() == [[0, 0]] * 3


def test_guesses_follow_the_hints():
    script = Script(logging_game(lambda tick: (dict(tick.inputs[1].controls), len(tick.inputs[1].commands))))
    script.hear(0, 1, {"run": True, "crouch": True, "aim": -3, "cast": 7})
    script.clock(2)
    held = ({"run": True, "aim": -3}, 0)
    assert script.frame() == [({"run": True, "crouch": True, "aim": -3}, 1), held, held]


def test_a_custom_predictor_replaces_the_hints():
    script = Script(aims(), predictor=lambda last, age: {"aim": last.controls["aim"] >> age})
    script.hear(0, 1, {"aim": 16})
    script.clock(3)
    assert [row[1] for row in script.frame()] == [16, 8, 4, 2]


def test_a_right_guess_costs_no_rollback_whatever_the_order_and_status():
    script = Script(aims())
    script.clock(3)
    script.frame()
    script.close(order=[1, 0])
    script.frame()
    assert (script.planner.rollback, script.planner.final_tick) == (0, 0)


@pytest.mark.parametrize(
    ("look", "guessed", "final"),
    [
        (lambda tick: tick.order, [0, 1], [1, 0]),
        (lambda tick: tick.is_final, False, True),
        (lambda tick: tick.inputs[1].status, "repeated", "fresh"),
        (lambda tick: tick.inputs[1].is_duplicate, True, False),
    ],
)
def test_what_the_game_read_is_corrected(look, guessed, final):
    script = Script(logging_game(look))
    script.clock(0)
    assert script.frame() == [guessed]
    script.close(order=[1, 0])
    assert script.frame() == [final]


@pytest.mark.parametrize(("look", "depth"), [(lambda tick: tick.random.random(), 3), (lambda tick: 0, 0)])
def test_a_seed_that_was_not_known_yet_is_corrected_if_used(look, depth):
    script = Script(logging_game(look))
    script.clock(62)
    script.frame()
    script.close()
    script.frame()
    assert script.planner.rollback == depth


def test_only_ticks_from_the_wrong_one_run_again_and_say_so():
    runs = []
    script = Script(logging_game(lambda tick: runs.append((tick.number, tick.is_resimulating))))
    script.clock(4)
    script.frame()
    runs.clear()
    script.hear(3, 1, {"aim": 1})
    script.clock(5)
    script.frame()
    assert runs == [(3, True), (4, True), (5, False)]
    assert (script.planner.rollback, script.planner.predicted_tick) == (2, 5)


def test_lockstep_shows_only_final_ticks():
    script = Script(aims(), max_prediction=0)
    script.clock(9)
    script.hear(0, 1, {"aim": 9})
    assert script.frame() == []
    script.close({"aim": 1}, {"aim": 2})
    assert script.frame() == [[1, 2]]
    assert script.checksums == {0: checksum([[1, 2]])}


def test_a_full_window_still_rolls_back():
    script = Script(aims(), max_prediction=4)
    script.clock(50)
    assert script.frame() == script.frame() == [[0, 0]] * 4
    script.hear(1, 1, {"aim": 7})
    assert script.frame() == [[0, 0], [0, 7], [0, 7], [0, 7]]


@pytest.mark.parametrize("leaves_at", [0, 3])
def test_predictions_past_a_leave_are_undone(leaves_at):
    script = Script(logging_game(lambda tick: (tick.inputs[1].present, tick.inputs[1].controls["aim"])))
    for tick in range(6):
        script.hear(tick, 1, {"aim": 1})
    script.clock(5)
    script.frame()
    for _ in range(leaves_at):
        script.close({}, {"aim": 1})
    script.close(left=[1])
    assert script.frame() == [(True, 1)] * leaves_at + [(False, 0)] * (6 - leaves_at)


def test_a_pause_and_the_end_take_back_what_will_not_happen():
    script = Script(aims())
    script.close()
    script.clock(8)
    assert len(script.frame()) == 9
    script.tell(Paused(True, 4, 1))
    assert len(script.frame()) == 4
    script.tell(Paused(False, 4, 1))
    assert len(script.frame()) == 9
    script.tell(Ended("left", 0))
    assert script.frame() == script.plain.state


def test_a_late_effect_fires_once_and_an_undone_one_never_as_final():
    script = Script(digest_game())
    script.clock(5)
    script.frame()
    script.hear(1, 1, {"cast": 1})
    script.frame()
    script.hear(0, 1, {"aim": 1})
    script.frame()
    assert script.effects == [("once", 1, 1, 0)]
    script.close({}, {"aim": 1})
    script.close({}, None)
    script.frame()
    assert script.effects == [("once", 1, 1, 0)]


def banging_step(state, tick):
    for _ in tick.inputs[1].commands:
        tick.once({"sound": "bang"})
    return state


@pytest.mark.parametrize(("guessed", "true", "bangs"), [(2, 3, 1), (3, 2, 1), (2, 9, 1), (2, 30, 2)])
def test_an_effect_that_moves_to_a_nearby_tick_does_not_fire_again(guessed, true, bangs):
    script = Script(game_of(banging_step))
    script.clock(5)
    script.hear(guessed, 1, {"cast": 1})
    script.frame()
    for _ in range(4):
        script.close({}, {"cast": 1} if script.stream.point.ticks == true else {})
    for tick in range(4, 40):
        script.frame()
        script.close({}, {"cast": 1} if tick in (true, 35, 36) else {})
    assert script.effects == [{"sound": "bang"}] * (bangs + 2)


def test_a_long_backlog_takes_several_frames_and_few_slots():
    script = Script(digest_game(), stepped=False)
    for _ in range(MAX_TICKS_PER_FRAME + 100):
        script.close()
    requests = script.session.requests()
    assert script.planner.final_tick == MAX_TICKS_PER_FRAME - 1
    assert max(each.slot for each in requests if isinstance(each, Save)) <= 1
    script.session.requests()
    assert script.planner.final_tick == MAX_TICKS_PER_FRAME + 99


def test_sparse_saves_and_checksums_each_keep_their_own_pace():
    script = Script(digest_game(), stepped=False, save_every=7, checksum_every=60)
    requests = []
    for tick in range(130):
        script.clock(tick + 10)
        script.close({"aim": tick % 3}, {})
        requests += script.session.requests()
    saved = {each.tick for each in requests if isinstance(each, Save)}
    assert saved == {-1, 60, 120, *range(0, 140, 7)}
    assert [each.tick for each in requests if isinstance(each, Checksum)] == [0, 60, 120]
    assert {type(each) for each in requests} == {Save, Load, Advance, Checksum}


def test_speed_advice_settles_on_one_tick_a_frame():
    script = Script(game_of(lambda state, tick: state), max_prediction=600)
    now_s, speeds = 0.0, []
    for _ in range(500):
        now_s += 1 / (62 * script.planner.speed)
        script.clock(int(now_s * 60))
        script.frame()
        speeds.append(script.planner.speed)
    assert 62 * sum(speeds[200:]) / 300 == pytest.approx(60, abs=0.2)
    assert min(speeds) >= 0.95


def test_speed_advice_steers_frames_away_from_the_edge_of_a_tick():
    script, rng = Script(game_of(lambda state, tick: state), max_prediction=600), random.Random(0)
    now_ticks, shown = 3.0, []
    for _ in range(550):
        now_ticks += 1 / script.planner.speed
        script.clock(int(now_ticks + rng.uniform(-0.1, 0.1)))
        script.frame()
        shown.append(script.planner.predicted_tick)
    assert shown[400:] == list(range(shown[400], shown[-1] + 1))


def test_a_joiner_starts_from_another_players_snapshot():
    first = Script(digest_game())
    first.close(joined=[3])
    first.close(left=[3])
    for _ in range(599):
        first.close({"aim": 1}, {})
    first.frame()
    first.frame()
    joiner = Script(digest_game(), seat=1)
    joiner.clock(605)
    joiner.frame()
    joiner.checksums.clear()
    joiner.tell(Snapshot(600, first.snapshots[600], (0, 1)))
    joiner.frame()
    first.close({"cast": 1}, {})
    joiner.tell(first.events[-2])
    joiner.frame()
    assert joiner.checksums == {601: checksum(first.plain.state)} == {601: checksum(joiner.plain.state)}


@pytest.mark.parametrize("tuning", [{"save_every": 0}, {"max_prediction": 601}, {"checksum_every": 1.5}])
def test_bad_tuning_is_named(tuning):
    with pytest.raises(ValueError, match=next(iter(tuning))):
        Tuning(**tuning)


@pytest.mark.parametrize("seed", range(40))
def test_any_history_ends_as_the_plain_run_does(seed):
    rng = random.Random(seed)
    window, every = rng.choice([0, 1, 5, 60]), rng.choice([1, 1, 4, 60])
    script = Script(
        digest_game(), 3, 1, max_prediction=window, save_every=rng.choice([1, 2, 7]), checksum_every=every
    )

    def made_up():
        return rng.choice([{}, {}, {}, {"aim": 1}, {"crouch": True}, {"cast": rng.randrange(2)}])

    heard, expected, plain_effects, present = {}, {}, [], 0
    while (number := script.stream.point.ticks) < 130:
        action = rng.random()
        if action < 0.3:
            tick, seat = number + rng.randrange(8), rng.randrange(5)
            script.hear(tick, seat, heard.setdefault((tick, seat), made_up()))
        elif action < 0.5:
            present = max(present + 1, number)
            script.clock(present, rng.randrange(2))
            script.session.give(script.encode(made_up()))
        elif action < 0.52:
            script.tell(script.stream.append(MessagesRecord(0, 1, pack_messages([b"a", b"b"]))))
            script.tell(script.stream.append(DrawRecord(0, str(action), bytes(32))))
        elif action < 0.75:
            players = set(script.stream.point.players)
            change = {rng.randrange(1, 6)} if rng.random() < 0.05 else set()
            seats = sorted(players ^ change)
            script.close(
                *[None if rng.random() < 0.05 else heard.get((number, seat), {}) for seat in seats],
                order=rng.sample(seats, len(seats)),
                joined=change - players,
                left=change & players,
                status=rng.choice([0, REPEATED]),
            )
            plain_effects += script.plain.effects
            if number % every == 0:
                expected[number] = checksum(script.plain.state)
        else:
            script.frame()
            assert 0 <= script.planner.predicted_tick - script.planner.final_tick <= window
    script.tell(Ended("left", 129))
    assert script.frame() == script.plain.state
    assert script.checksums.items() <= expected.items() and script.checksums
    fired = Counter(script.effects)
    assert set(fired.values()) == {1} and fired.keys() >= set(plain_effects)
    assert [e for e in script.effects if e[0] == "final"] == [e for e in plain_effects if e[0] == "final"]
