"""The pygame programs, with no display: the tutorial's two, and the arena."""

import difflib
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from meshnode.game import Game
from meshnode.game.synctest.verdict import find_fault
from meshnode.game.view import SEAT_COLORS
from meshnode.testing.folder import free_ports, write_session

pygame = pytest.importorskip("pygame", reason="pygame is not installed")

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_S = 60
SINGLE, MULTI = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)


@contextmanager
def window(picture, key, *program):
    command = [sys.executable, Path(__file__).with_name("headless.py"), key, "20", picture, *program]
    log = picture.with_suffix(".log")
    with log.open("w") as errors, subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors) as process:
        try:
            yield picture
            process.stdin.close()
            assert process.wait(TIMEOUT_S) == 0, log.read_text()
        finally:
            process.kill()


def wait_to_see(picture, color, is_there):
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        if picture.exists():
            found = pygame.mask.from_threshold(pygame.image.load(picture), pygame.Color(color), (1, 1, 1))
            if found.count() and is_there(*found.centroid()):
                return
        time.sleep(0.1)
    pytest.fail(f"{color} never got there in {picture}")


def test_the_tutorial_changes_at_most_20_lines():
    difference = difflib.unified_diff(SINGLE.splitlines(), MULTI.splitlines(), n=0)
    added = [line for line in difference if line.startswith("+") and not line.startswith("+++")]
    assert 0 < len(added) <= 20


def test_the_tutorials_first_program_runs(tmp_path):
    (tmp_path / "coins.py").write_text(SINGLE)
    with window(tmp_path / "alone.bmp", "K_RIGHT", tmp_path / "coins.py") as picture:
        wait_to_see(picture, "skyblue", lambda x, y: x > 120)


def test_the_tutorials_second_program_is_deterministic_and_two_play_it(tmp_path):
    game = tmp_path / "coins.py"
    game.write_text(MULTI)
    assert find_fault(str(game), 2, 20, 0) is None
    files = write_session(tmp_path, 2, schema=Game.load(game).schema_json, drop_timeout_ms=60_000)
    run = [game, "run", files.session, "--key"]
    with (
        window(tmp_path / "0.bmp", "K_RIGHT", *run, files.keys[0]) as first,
        window(tmp_path / "1.bmp", "K_DOWN", *run, files.keys[1]) as second,
    ):
        wait_to_see(first, "orange", lambda x, y: y > 160)
        wait_to_see(second, "skyblue", lambda x, y: x > 120)


def test_two_arena_windows_meet_by_code_and_see_each_other_move(tmp_path):
    arena, address = [ROOT / "meshnode/__main__.py", "arena"], f"127.0.0.1:{free_ports(1)[0]}"
    hosting = ["host", "--players", "2", "--bind", address, "--drop-timeout-ms", "60000"]
    with window(tmp_path / "0.bmp", "K_DOWN", *arena, *hosting) as first:
        log, deadline = first.with_suffix(".log"), time.monotonic() + TIMEOUT_S
        while not (code := re.search(r"the code is (\S+)\s", log.read_text())):
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        joining = ["join", code[1], "--address", address, "--bind", "127.0.0.1:0", "--lag", "40"]
        with window(tmp_path / "1.bmp", "K_s", *arena, *joining) as second:
            wait_to_see(first, SEAT_COLORS[1], lambda x, y: y > 480)
            wait_to_see(second, SEAT_COLORS[0], lambda x, y: y > 480)
