import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

import meshnode
from meshnode.game import Game
from meshnode.game.requests import Advance
from meshnode.testing.folder import write_session
from tests.game.script import digest_game, game_of, logging_game

TIMEOUT_S = 60


@contextmanager
def clients(folder, games, options=(), **tuning):
    files = write_session(
        folder, len(games), tick_rate=30, schema=digest_game().schema_json, drop_timeout_ms=60_000
    )
    with ExitStack() as stack:
        commands = [["run", files.session, "--key", key, *options] for key in files.keys]
        matches = [
            stack.enter_context(meshnode.play(game, command, wait=False, desync_folder=folder, **tuning))
            for game, command in zip(games, commands, strict=True)
        ]
        assert all(match.wait(TIMEOUT_S) for match in matches)
        yield matches


def frames_until(is_done):
    deadline = time.monotonic() + TIMEOUT_S
    while not is_done():
        assert time.monotonic() < deadline
        yield
        time.sleep(0.01)


def test_two_loops_play_under_lag_and_end_in_one_state(tmp_path):
    with clients(tmp_path, [digest_game()] * 2, ["--lag", 30]) as matches:
        depths, effects = [], [[], []]
        matches[0].send(b"hello")
        matches[1].draw("loot")
        matches[1].input_delay(2)
        matches[1].input(commands=[{"name": "cast", "args": {"spell": 1}}])

        def frame(aim):
            for match, fired in zip(matches, effects, strict=True):
                match.input({"aim": aim % 100})
                match.advance()
                fired += [effect for effect in match.effects if effect[0] == "final"]

        for aim, _ in enumerate(frames_until(lambda: any(depths) and all(effects) and matches[0].ping_ms)):
            frame(aim)
            depths.append(matches[0].rollback)
        matches[0].op("pause")
        for _ in frames_until(
            lambda: all(
                m.paused and m.predicted_tick == m.final_tick == matches[0].final_tick for m in matches
            )
        ):
            frame(0)
        assert matches[0].state == matches[1].state and not matches[0].desync
        assert effects[0] == effects[1] and len(effects[0]) == 1
        assert [match.seat for match in matches] == [0, 1] and matches[0].ping_ms > 55
    assert all(match.ended for match in matches)


def test_a_local_input_shows_in_the_same_frame(tmp_path):
    game = game_of(lambda state, tick: tick.inputs[0].controls["aim"])
    with clients(tmp_path, [game]) as (match,):
        at_once = []  # the clock may not have started in the first frames
        for frame, _ in enumerate(frames_until(lambda: sum(at_once) >= 5)):
            match.input({"aim": 1 + frame % 100})
            at_once.append(match.advance() == 1 + frame % 100)
        with pytest.raises(ValueError, match="aim"):
            match.input({"aimm": 1})


def test_a_desync_is_named_and_both_states_are_saved(tmp_path, caplog):
    games = [game_of(lambda state, tick, odd=odd: {"gold": odd * (tick.number >= 5)}) for odd in (0, 1)]
    with clients(tmp_path, games) as matches:
        for _ in frames_until(lambda: all(match.desync for match in matches)):
            for match in matches:
                match.advance()
    saved = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("desync-*-tick5-player?.json"))]
    assert saved == [["dict", "gold", 0], ["dict", "gold", 1]] and "desync at tick 5" in caplog.text


def test_the_others_play_on_while_a_loop_stands_still(tmp_path):
    with clients(tmp_path, [logging_game(lambda tick: tick.number), None], max_prediction=0) as (
        busy,
        frozen,
    ):
        for _ in frames_until(lambda: busy.final_tick >= 45):
            busy.advance()
        stepped = []
        for _ in frames_until(lambda: len(stepped) > 45):
            stepped.extend(each.tick.number for each in frozen.requests() if isinstance(each, Advance))
        assert stepped[:46] == busy.state[:46] == list(range(46))


def test_a_killed_games_node_leaves_and_frees_its_port(tmp_path):
    files = write_session(tmp_path, 2, tick_rate=30, schema=Game.load("ants").schema_json)
    code = "import meshnode, time\nwith meshnode.play('ants'): time.sleep(120)"
    victim = subprocess.Popen([sys.executable, "-c", code, "run", files.session, "--key", files.keys[1]])

    def is_port_free():
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("127.0.0.1", files.ports[1]))
            except OSError:
                return False
        return True

    try:
        watcher = game_of(lambda left, tick: left + tick.left, schema=None)
        with meshnode.play(watcher, ["run", files.session, "--key", files.keys[0]]) as match:
            for _ in frames_until(lambda: match.final_tick >= 0):  # so the victim's node has started too
                match.advance()
            victim.kill()
            for _ in frames_until(lambda: match.state == [1] and is_port_free()):
                match.advance()
            assert not match.ended
    finally:
        victim.kill()
        victim.wait()


def test_a_match_that_cannot_start_says_why(tmp_path, capfd):
    with pytest.raises(ValueError, match="host --players N"), meshnode.play("ants", []):
        pass
    with (
        pytest.raises(ConnectionError, match="status 2"),
        meshnode.play("ants", ["run", tmp_path / "no.toml"]),
    ):
        pass
    assert "no.toml" in capfd.readouterr().err
    files = write_session(tmp_path, 1)
    with (
        pytest.raises(ValueError, match="SCHEMA"),
        meshnode.play("ants", ["run", files.session, "--key", files.keys[0]]),
    ):
        pass


def test_a_hosted_match_has_no_open_seats_and_records_its_score(tmp_path):
    replay = tmp_path / "race.replay"
    with meshnode.play(
        "horse_race", ["host", "--players=1", "--bind", "127.0.0.1:0", "--record", replay]
    ) as match:
        assert match.code and match.session.started.charter.genesis.terms.settings.open_seats == 0
        for _ in frames_until(lambda: match.final_tick > 0 and match.session.newest_checked()[1].strides[0]):
            match.input({"press": True})
            match.advance()
    verify = [sys.executable, "-m", "meshnode", "replay", "verify", replay, "--game", "horse_race"]
    verdict = json.loads(subprocess.check_output(verify))
    assert verdict["valid"] and verdict["score"]["strides"][0]


PROGRAM = """
import enum, meshnode
Phase = enum.Enum("Phase", "WARM PLAY")
def init(players): return Phase.WARM
def step(state, tick): return Phase.PLAY
if __name__ == "__main__":
    with meshnode.play(__file__) as match:
        while match.final_tick < 0:
            match.advance()
        print(match.state is Phase.PLAY)
"""


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["host", "--players", "1", "--bind", "127.0.0.1:0"], 0, "True"),
        ([], 2, "game.py: the command must be"),
        (["run", "no.toml"], 2, "no.toml"),
    ],
)
def test_a_program_that_plays_its_own_file(tmp_path, arguments, status, said):
    (tmp_path / "game.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "game.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert done.returncode == status and said in done.stdout + done.stderr and "Traceback" not in done.stderr
