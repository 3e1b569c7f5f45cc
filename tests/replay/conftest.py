import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

COMMAND = [sys.executable, "-m", "meshnode", "replay"]


@contextmanager
def _server(*arguments):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


@pytest.fixture
def start_server():
    """Runs `meshnode replay ARGUMENTS` until the test ends, and returns its URL."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(_server(*arguments))


@pytest.fixture
def start_service(start_server, tmp_path):
    def start(game, *options):
        database = tmp_path / "scores.db"
        return start_server(
            "serve", "--game", game, "--listen", "127.0.0.1:0", "--database", database, *options
        )

    return start


@pytest.fixture
def replay():
    """Runs `meshnode replay ARGUMENTS` to its end."""

    def run(*arguments):
        return subprocess.run(
            [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=120
        )

    return run
