"""Notices when game code reaches for the outside world, under whatever name it imported the way there."""

import gc
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

CLOCK = "the clock"
RANDOM = "the `random` module"
ENTROPY = "os.urandom"
FILES = "files"
PROCESS = "the process or its environment"

ADVICE = {
    CLOCK: "Count ticks, or use tick.time_ns.",
    RANDOM: "Use tick.random.",
    ENTROPY: "Use tick.random.",
    FILES: "Read what ships with the game when the module is imported, and write files from the game loop.",
    PROCESS: "Whatever differs between machines must come in as an input or a message.",
}

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_BUILTINS = {
    **{("time", timer + unit): CLOCK for timer in _TIMERS for unit in ("", "_ns")},
    **{("time", name): CLOCK for name in ("localtime", "gmtime", "ctime", "strftime")},
    **{("datetime", name): CLOCK for name in ("now", "utcnow", "today")},
    **{(os.name, name): ENTROPY for name in ("urandom", "getrandom")},
    **{(os.name, name): FILES for name in ("open", "read", "stat", "lstat", "listdir", "scandir", "access")},
    **{(os.name, name): PROCESS for name in ("getpid", "getcwd", "uname", "cpu_count")},
    **{(module, "open"): FILES for module in ("io", "_io")},
    ("_sqlite3", "connect"): FILES,
    ("pygame.time", "get_ticks"): CLOCK,
    ("builtins", "input"): PROCESS,
    ("_socket", "gethostname"): PROCESS,
}
_FILE_READS = ("read", "readline", "readlines")
_SHARED_GENERATOR = random.random.__self__  # type: ignore[attr-defined]
_HARMLESS_CALLERS = ("logging", "importlib", "_frozen_importlib", "_frozen_importlib_external", "warnings")


@contextmanager
def watching(game_file: Path) -> Iterator[list[tuple[str, str]]]:
    """Collects each cause, with the call and its place in the game."""
    tripped: list[tuple[str, str]] = []

    def profile(frame: FrameType, event: str, callee: Any) -> None:
        if event == "c_call":
            cause, name = _builtin_cause(callee), callee.__name__
        elif event == "call":
            cause, name = _python_cause(frame), frame.f_code.co_qualname
        else:
            return
        if cause and (place := _place(frame, game_file)):
            tripped.append((cause, f"{name}() at {place}"))

    gc.disable()  # or another library's finalizer could run inside a step
    sys.setprofile(profile)
    try:
        yield tripped
    finally:
        sys.setprofile(None)
        gc.enable()


def _builtin_cause(callee: Any) -> str | None:
    owner = getattr(callee, "__self__", None)
    if owner is _SHARED_GENERATOR:
        return RANDOM
    if callee.__name__ in _FILE_READS and type(owner).__name__ in (
        "TextIOWrapper",
        "BufferedReader",
        "FileIO",
    ):
        return FILES
    return _BUILTINS.get((callee.__module__ or getattr(owner, "__module__", ""), callee.__name__))


def _python_cause(frame: FrameType) -> str | None:
    if frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
        return RANDOM
    return PROCESS if frame.f_code is type(os.environ).__getitem__.__code__ else None


def _place(frame: FrameType | None, game_file: Path) -> str | None:
    """The innermost line of the game's folder that led here, unless by way of an import or a log."""
    while frame:
        package = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__")).partition(".")[0]
        if package in _HARMLESS_CALLERS:
            return None
        file = Path(frame.f_code.co_filename)
        is_library = package == "meshnode" or "site-packages" in file.parts
        if file.parent == game_file.parent or (file.is_relative_to(game_file.parent) and not is_library):
            return f"{file.name}, line {frame.f_lineno}"
        frame = frame.f_back
    return None
