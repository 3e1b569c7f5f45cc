"""One run is recorded under watch. Fresh processes then repeat it: under the same hash seed, with a
rollback at every tick, and under other hash seeds. Which of them differs tells the cause.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from meshnode.game.errors import GameError
from meshnode.game.synctest import trial
from meshnode.game.synctest.trial import Answer, Asked, Fault

HASH_SEED, *OTHER_HASH_SEEDS = range(1, 9)


def find_fault(game: str, players: int, ticks: int, seed: int) -> str | None:
    """The earliest fault, in words. Raises GameError if `game` is not a game."""
    if getattr(sys, "frozen", False):
        raise GameError(
            "synctest needs an installed meshnode, since a folder build cannot vary its hash seed"
        )
    asked = Asked("record", game, players, ticks, seed)
    recorded = _run(asked, HASH_SEED)
    if recorded.fault:
        return _in_words(recorded.fault)
    repeat = replace(asked, kind="repeat", records=recorded.records, checksums=recorded.checksums)
    runs = [(repeat, HASH_SEED), (replace(repeat, kind="rollback"), HASH_SEED)]
    runs += [(repeat, hash_seed) for hash_seed in OTHER_HASH_SEEDS]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [answer.fault for answer in pool.map(_run, *zip(*runs, strict=True))]
    causes = [_between_processes(recorded), "", *map(_between_hash_seeds, OTHER_HASH_SEEDS)]
    found = [Fault(f.tick, f.cause or cause) for f, cause in zip(faults, causes, strict=True) if f]
    return _in_words(min(found, key=lambda fault: fault.tick)) if found else None


def _between_processes(recorded: Answer) -> str:
    if touched := dict(recorded.touched_on_import):
        used = "; ".join(f"{cause}: {call}" for cause, call in touched.items())
        return f"a fresh process gets another result, and on import the game uses {used}."
    return (
        "a fresh process gets another result: the set order of objects that hash by address, id(), or a "
        "library with randomness of its own. Loop over sorted(...), and use tick.random."
    )


def _between_hash_seeds(hash_seed: int) -> str:
    return (
        f"set order or hash() changes the result: PYTHONHASHSEED={hash_seed} and {HASH_SEED} disagree. "
        "Loop over sorted(...), or use a dict or a list."
    )


def _in_words(fault: Fault) -> str:
    return f"{'in init, before tick 0' if fault.tick < 0 else f'tick {fault.tick}'}: {fault.cause}"


def _run(asked: Asked, hash_seed: int) -> Answer:
    with TemporaryDirectory() as folder:
        question, answer_file = Path(folder, "asked"), Path(folder, "answer")
        question.write_bytes(msgspec.json.encode(asked))
        process = subprocess.run(
            [sys.executable, "-P", "-m", trial.__name__, question, answer_file],
            env={**os.environ, "PYTHONHASHSEED": str(hash_seed)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        if not answer_file.exists():
            said = process.stderr.decode(errors="replace")[-2000:]
            raise GameError(
                f"{asked.game}: the game ended its process, with status {process.returncode}. {said}"
            )
        answer = msgspec.json.decode(answer_file.read_bytes(), type=Answer)
    if answer.refusal:
        raise GameError(answer.refusal)
    return answer
