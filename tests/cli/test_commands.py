import json
import socket
import subprocess
from pathlib import Path

import pytest

from meshnode.inputs.traces import strategy_trace
from meshnode.session.keyfile import create_key, load_key
from meshnode.testing.folder import write_session
from meshnode.testing.processes import COMMAND


def meshnode(*arguments):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], input="", capture_output=True, encoding="utf-8", timeout=120
    )


def assert_refused(result, *words):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert [word for word in words if word not in result.stderr] == [], result.stderr


def test_help_lists_every_command():
    listed = meshnode("--help").stdout.split()
    assert {"demo", "keygen", "run", "host", "join", "relay", "order", "synctest", "replay", "codegen"} <= {
        *listed
    }


def test_keygen_prints_only_the_public_key_and_keeps_an_old_one(tmp_path):
    made = meshnode("keygen", tmp_path / "me.key")
    assert_refused(meshnode("keygen", tmp_path / "me.key"), "me.key", "exists")
    assert (made.stdout, made.stderr) == (load_key(tmp_path / "me.key").public.hex() + "\n", "")


def test_run_refuses_with_one_sentence(tmp_path):
    files = write_session(tmp_path, 2)
    stranger = create_key(tmp_path / "stranger.key").public.hex()
    assert_refused(meshnode("run", tmp_path / "absent.toml", "--key", files.keys[0]), "absent.toml")
    assert_refused(meshnode("run", files.session), "--key")
    assert_refused(meshnode("run", files.session, "--key", files.session), "not a secret key")
    assert_refused(
        meshnode("run", files.session, "--key", tmp_path / "stranger.key"), stranger, "not in the session"
    )
    with socket.socket(type=socket.SOCK_DGRAM) as squatter:
        squatter.bind(("127.0.0.1", files.ports[0]))
        refused = meshnode("run", files.session, "--key", files.keys[0], "--record", tmp_path / "match")
    assert_refused(refused, "session.toml", str(files.ports[0]), "in use")
    assert not (tmp_path / "match").exists()


def test_the_demo_shows_the_race_and_the_agreement():
    shown = meshnode("demo", "--players", 2, "--seconds", 0.5)
    assert shown.returncode == 0, shown.stderr
    assert "First to 100" in shown.stdout and "All 2 nodes agreed on 30 ticks" in shown.stdout


def test_the_demo_plays_a_trace_on_a_bad_network(tmp_path):
    trace = strategy_trace(30, players=3)
    trace.write(tmp_path / "trace.jsonl")
    (tmp_path / "schema.json").write_text(trace.schema.json)
    files = ["--trace", tmp_path / "trace.jsonl", "--schema", tmp_path / "schema.json"]
    outcome = json.loads(
        meshnode("demo", *files, "--lag", 20, "--jitter", 5, "--loss", 0.02, "--json").stdout
    )
    assert (outcome["agreed"], outcome["players"], outcome["ticks"]) == (True, 3, 30)
    assert outcome["latency_ms"]["p50"] >= 20


@pytest.mark.parametrize(
    ("step", "status", "said"),
    [("random.random()", 1, '"agreed": false'), ("1 // (3 - tick.number)", 2, "tick 3: ZeroDivisionError")],
)
def test_the_demo_reports_a_faulty_game(tmp_path, step, status, said):
    (tmp_path / "game.py").write_text(
        f"import random\ndef init(n): return 0\ndef step(state, tick): return {step}\n"
    )
    result = meshnode("demo", "--game", tmp_path / "game.py", "--players", 2, "--seconds", 0.1, "--json")
    assert result.returncode == status and said in result.stdout + result.stderr


def test_the_game_in_the_readme_plays(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    (tmp_path / "race.py").write_text(readme.split("```python")[1].split("```")[0])
    played = meshnode("demo", "--game", tmp_path / "race.py", "--players", 1, "--seconds", 1, "--json")
    outcome = json.loads(played.stdout)
    assert outcome["agreed"] and len(outcome["score"]) == 1
