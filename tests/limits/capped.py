"""Runs Python under a cap on memory and on CPU time, which load on the machine does not change."""

import subprocess
import sys

import pytest

MEMORY_BYTES = 400 << 20
CPU_SECONDS = 15

needs_caps = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")


def capped(statements):
    caps = f"setrlimit(RLIMIT_DATA, [{MEMORY_BYTES}] * 2); setrlimit(RLIMIT_CPU, [{CPU_SECONDS}] * 2)"
    return sys.executable, "-c", f"from resource import *; {caps}; {statements}"


MESHNODE = capped("from meshnode.cli import main; main()")


def run(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, input="", capture_output=True, text=True)
