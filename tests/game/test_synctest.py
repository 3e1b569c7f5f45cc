import subprocess
import sys

import pytest

from meshnode.game.synctest.verdict import find_fault

GAME = """
import datetime, logging, os, random, secrets, time, uuid
from pathlib import Path
from time import perf_counter as elapsed
{top}

def init(players):
    return {{"log": []}}

def step(state, tick):
    if tick.number == 12:
        state["log"].append({value})
    return state
"""


def write(tmp_path, value, top=""):
    path = tmp_path / "game.py"
    path.write_text(GAME.format(value=value, top=top))
    return str(path)


def synctest(*arguments):
    command = [sys.executable, "-m", "meshnode", "synctest", *arguments, "--ticks", "30"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("value", "top", "cause"),
    [
        ("time.time() > 0", "", "the clock"),
        ("elapsed() > 0", "", "the clock"),
        ("datetime.date.today().year", "", "the clock"),
        ("random.randrange(1)", "random.seed(1)", "`random`"),
        ("random.Random().random()", "", "`random`"),
        ("len(uuid.uuid4().hex)", "", "os.urandom"),
        ("len(Path(__file__).read_text())", "", "files"),
        ("os.environ.get('USER')", "", "environment"),
        ("1 / 0", "", "ZeroDivisionError"),
        ("(each for each in ())", "", "plain data"),
        ("calls.append(1) or len(calls)", "calls = []", "hidden global state (calls)"),
        ("tick.is_resimulating", "", "is_resimulating"),
        ("list({'ann', 'bo'})", "", "set order"),
        ("DAY", "DAY = time.time() // 86400", "on import the game uses the clock"),
    ],
)
def test_the_tick_and_the_cause_are_named(tmp_path, value, top, cause):
    fault = find_fault(write(tmp_path, value, top), 2, 20, 0)
    assert fault.startswith("tick 12: ") and cause in fault


def test_honest_habits_pass(tmp_path):
    top = """
from functools import cache
LEVEL, STARTED = Path(__file__).read_text(), time.time()
double = cache(lambda number: 2 * number)
def noisy(tick):
    import fractions
    print("hello"), logging.warning("hello")
    assert all(each.controls == {} and each.payload == b"" for each in tick.inputs)
    return {"ann", "bo"}, dict.fromkeys({"cy", "di"}), double(len(LEVEL)), random.Random(5).random()
"""
    result = synctest(write(tmp_path, "(noisy(tick), tick.random.random(), tick.order)", top))
    assert (result.returncode, result.stderr) == (0, "") and "is deterministic" in result.stdout


def test_a_step_from_a_package_beside_the_game_is_watched(tmp_path):
    (tmp_path / "engine").mkdir()
    write(tmp_path / "engine", "time.time() > 0")
    (tmp_path / "main.py").write_text("from engine.game import init, step")
    assert "tick 12: the game uses the clock" in find_fault(str(tmp_path / "main.py"), 2, 20, 0)


def test_exit_statuses(tmp_path):
    faulty = synctest(write(tmp_path, "os.urandom(1)"))
    assert faulty.returncode == 1 and "tick 12" in faulty.stdout and "game.py, line 12" in faulty.stdout
    absent = synctest(str(tmp_path / "absent.py"))
    assert absent.returncode == 2 and "absent.py" in absent.stderr
