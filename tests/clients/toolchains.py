"""The other languages' tools. A test that needs one that is missing is skipped."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLIENTS = ROOT / "clients"
VECTORS = json.loads((CLIENTS / "vectors.json").read_text())


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tsc():
    tool("node")
    found = shutil.which("tsc", path=CLIENTS / "typescript/node_modules/.bin")
    return found or pytest.skip("the TypeScript client's packages are not installed: run `make clients`")
