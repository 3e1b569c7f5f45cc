"""Games in other languages, each with a real sidecar."""

import asyncio
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from meshnode.testing import sidecars
from meshnode.testing.folder import write_session
from tests.clients.toolchains import CLIENTS, MESHNODE, ROOT, example, missing, run

RACE_SCHEMA = (CLIENTS / "race.schema.json").read_text()


def race(folder, languages, sidecar, **options):
    """Plays the example race, checks that all agree, and returns each player's count of rollbacks."""
    files = write_session(folder, len(languages), schema=RACE_SCHEMA, tick_rate=100, drop_timeout_ms=60_000)
    commands = [
        [*example(language, "race"), *sidecar, "run", files.session, "--key", key, "--lag", "30"]
        for language, key in zip(languages, files.keys, strict=True)
    ]
    with ExitStack() as stack:
        games = []
        for command in commands:
            games.append(
                stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
            )
            stack.callback(games[-1].kill)
        outputs = [game.communicate(timeout=180)[0] for game in games]
    pattern = r"((?:tick \d+ hash \d+\n)+)ended after (\d+) rollbacks: left\n"  # so no error, and no desync
    results = [re.fullmatch(pattern, output) for output in outputs]
    assert all(results), outputs
    hashes = {tuple(result[1].splitlines()[:5]) for result in results}
    assert len(hashes) == 1 and len({line.split()[-1] for line in hashes.pop()}) > 1, outputs
    return [int(result[2]) for result in results]


def test_four_languages_roll_back_under_lag_and_reach_the_same_states(tmp_path):
    assert all(race(tmp_path, ["python", "typescript", "csharp", "rust"], MESHNODE))


def test_the_folder_build_plays_with_no_python_on_the_path(tmp_path):
    if not shutil.which("meshnode", path=ROOT / "dist/meshnode"):
        missing("there is no folder build: run `make sidecar`")
    folder = shutil.copytree(ROOT / "dist/meshnode", tmp_path / "my game/meshnode", symlinks=True)
    sidecar = shutil.which("meshnode", path=folder)
    race(tmp_path, ["rust", "rust"], [sidecar], env={"PATH": ""}, cwd=tmp_path)
    assert "pub fn encode" in run(
        sidecar, "codegen", tmp_path / "inputs.json", "--lang", "rust", env={"PATH": ""}
    )


@pytest.mark.parametrize("language", ["typescript", "csharp", "rust"])
async def test_a_client_attaches_to_a_sidecar_that_a_launcher_started(language):
    ping = [*example(language, "ping"), "3", "128", "attach"]
    async with sidecars(1, options=["--listen"], tick_rate=0) as (node,):
        announced = await node.first("listening")
        with pytest.raises(AssertionError, match="the sidecar has gone"):
            await asyncio.to_thread(run, *ping, str(announced["port"]), "wrong")
        assert "median" in await asyncio.to_thread(run, *ping, str(announced["port"]), announced["token"])
        assert await node.wait() == 0
