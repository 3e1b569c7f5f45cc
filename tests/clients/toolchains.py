"""Builds the clients. A test whose toolchain is missing is skipped, or fails if MESHNODE_NO_SKIP is set."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLIENTS = ROOT / "clients"
VECTORS = json.loads((CLIENTS / "vectors.json").read_text())
MESHNODE = [sys.executable, "-m", "meshnode"]


def missing(reason):
    (pytest.fail if os.environ.get("MESHNODE_NO_SKIP") else pytest.skip)(reason)


def tool(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tsc():
    tool("node")
    found = shutil.which("tsc", path=CLIENTS / "typescript/node_modules/.bin")
    return found or missing("the TypeScript client's packages are not installed: run `make clients`")


@cache
def typescript():
    """Built only when stale, since another test process may be reading the last build."""
    tsc()
    folder = CLIENTS / "typescript"
    bundle = folder / "dist/meshnode.browser.js"
    sources = [
        *folder.glob("src/**/*.ts"),
        *folder.glob("*.*"),
        ROOT / "meshnode/inputs/codegen/runtime/codec.ts",
    ]
    with (folder / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not bundle.exists() or bundle.stat().st_mtime < max(each.stat().st_mtime for each in sources):
            run(tool("npm"), "run", "build", "--no-update-notifier", cwd=folder)
    return folder


@cache
def cargo(*arguments):
    if not (CLIENTS / "rust/Cargo.lock").exists():
        tool("cargo")
        missing("the Rust client's crates are not fetched: run `make clients`")
    return run(tool("cargo"), *arguments, "--offline", "--target-dir", "target", cwd=CLIENTS / "rust")


@cache
def csharp(source):
    program = ROOT / "build/csharp" / source.with_suffix(".exe").name
    program.parent.mkdir(parents=True, exist_ok=True)
    runtime = (CLIENTS / "csharp/Runtime").glob("*.cs")
    run(tool("mcs"), "-warnaserror", "-optimize", f"-out:{program}", source, *runtime)
    return [tool("mono"), program]


def example(language, name, *, optimised=False):
    """The command that runs one of a client's examples."""
    if language == "python":
        return [sys.executable, CLIENTS / f"python/{name}.py"]
    if language == "typescript":
        return [tool("node"), typescript() / f"examples/{name}.mjs"]
    if language == "csharp":
        return csharp(CLIENTS / f"csharp/Samples~/{name.title()}/{name.title()}.cs")
    cargo("build", "--examples", *["--release"] * optimised)
    return [
        shutil.which(name, path=CLIENTS / "rust/target" / ("release" if optimised else "debug") / "examples")
    ]
