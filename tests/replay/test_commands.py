import json

from tests.replay.matches import TALLY_PATH, tally_match


def test_verify_prints_one_object_even_if_the_game_prints(tmp_path, replay):
    script = tally_match().leave()
    path, game = script.record(tmp_path / "r"), tmp_path / "noisy.py"
    game.write_text(
        TALLY_PATH.read_text().replace("def score(state):", "print(1)\ndef score(state):\n    print(2)")
    )
    result = replay("verify", path, "--game", game, "--score", script.score())
    expected = {"valid": True, "complete": True, "ticks": 100, "hash": script.finals[-1].hash.hex()}
    assert result.returncode == 0
    assert (expected | {"score": script.score()}).items() <= json.loads(result.stdout).items()

    wrong = replay("verify", path, "--game", game, "--score", script.score() + 1)
    assert wrong.returncode == 1 and "claimed score" in json.loads(wrong.stdout)["reason"]


def test_a_damaged_file_exits_with_1_and_exports_nothing(tmp_path, replay):
    path = tally_match().leave().record(tmp_path / "r")
    path.write_bytes(path.read_bytes()[:-40])
    result = replay("verify", path)
    assert result.returncode == 1
    assert {"valid": False, "complete": False, "ticks": 0, "hash": None}.items() <= json.loads(
        result.stdout
    ).items()
    for command in (["info"], ["export"], ["view", "--game", TALLY_PATH, "--no-browser"]):
        result = replay(*command, path)
        assert (result.returncode, result.stdout) == (1, "") and "cut off" in result.stderr


def test_bad_arguments_exit_with_2_and_name_the_cause(tmp_path, replay):
    path = tally_match().leave().record(tmp_path / "r")
    for arguments, cause in [
        (["verify", tmp_path / "absent"], "absent: No such file"),
        (["verify", path, "--game", "absent.py"], "absent.py: No such file"),
        (["verify", path, "--score", "3"], "needs --game"),
        (["verify", path, "--game", TALLY_PATH, "--score", "three"], "must be JSON"),
        (["upload", path, "localhost:8400"], "not the address of a score service"),
    ]:
        result = replay(*arguments)
        assert result.returncode == 2 and cause in result.stderr, result.stderr


def test_info_and_export(tmp_path, replay):
    script = tally_match(3, name="friday")
    script.reseat([0, 2])
    path = script.play([None] * 20).leave().record(tmp_path / "r")
    info = json.loads(replay("info", path).stdout)
    assert (info["name"], info["seconds"], info["inputs"]["fresh"], info["version"]) == ("friday", 2, 340, 1)
    assert [(each["tick"], each["players"]) for each in info["rosters"]] == [
        (0, [0, 1, 2]),
        (100, [0, 2]),
        (120, [2]),
    ]

    started, *ticks, ended = map(json.loads, replay("export", path).stdout.splitlines())
    assert (started["session"], ended["last_tick"]) == (info["session"], 119)
    assert [(each["hash"], each["seed"]) for each in ticks] == [
        (t.hash.hex(), t.seed.hex()) for t in script.finals
    ]
    assert ticks[100]["left"] == [1] and any(each["inputs"][0]["controls"] == {"push": 9} for each in ticks)
