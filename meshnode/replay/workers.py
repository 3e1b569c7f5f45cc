"""Game code runs on a stranger's recording only in a process of its own, which can be stopped."""

import asyncio
import faulthandler
import os
import sys
from contextlib import suppress
from io import BytesIO
from typing import TypeVar

import msgspec
from msgspec import Struct

from meshnode.game import Game
from meshnode.game.errors import GameError
from meshnode.replay import ReplayError
from meshnode.replay.film import Film, shoot
from meshnode.replay.recording import Recording
from meshnode.replay.scores import Claim, decode_claim, show
from meshnode.replay.verdict import Verdict, verify_file

MAX_RUNNING = 2
MAX_WAITING = 16
MAX_WORKER_BYTES = 2 << 30

_MODULE = () if getattr(sys, "frozen", False) else ("-m", "meshnode")  # a folder build is its own interpreter
_WORKER_COMMAND = (sys.executable, *_MODULE, "replay", "work")

T = TypeVar("T")


class Busy(ReplayError):
    """Too many recordings are waiting already."""


class Limits(Struct, frozen=True):
    upload_bytes: int
    unpacked_bytes: int
    seconds: float


OWN_FILE_LIMITS = Limits(upload_bytes=0, unpacked_bytes=1 << 40, seconds=3600)


class _Job(Struct):
    game: str
    limits: Limits
    recording: bytes
    wants_film: bool
    claim: tuple[str, int | None] | None = None


class Workers:
    def __init__(self, game: str, limits: Limits) -> None:
        """`game` is what `Game.load` takes. It comes from the operator, and never from a request."""
        self.limits = limits
        self._game = game
        self._running = asyncio.Semaphore(MAX_RUNNING)
        self._jobs = 0

    async def verify(self, recording: bytes, claim: Claim | None) -> Verdict:
        claimed = claim and (show(claim.score), claim.tick)
        return await self._run(_Job(self._game, self.limits, recording, False, claimed), Verdict)

    async def shoot(self, recording: bytes) -> Film:
        return await self._run(_Job(self._game, self.limits, recording, True), Film)

    async def _run(self, job: _Job, result_type: type[T]) -> T:
        if self._jobs >= MAX_RUNNING + MAX_WAITING:
            raise Busy(f"the limit of {MAX_WAITING} waiting recordings is reached; try again soon")
        self._jobs += 1
        try:
            async with self._running:
                output = await self._ask_process(msgspec.json.encode(job))
        finally:
            self._jobs -= 1
        result: T | str = msgspec.json.decode(output, type=result_type | str)
        if isinstance(result, str):
            raise ReplayError(result)
        return result

    async def _ask_process(self, job: bytes) -> bytes:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*_WORKER_COMMAND, stdin=pipe, stdout=pipe)
        try:
            output, _ = await asyncio.wait_for(process.communicate(job), self.limits.seconds)
        except TimeoutError:
            raise ReplayError(f"it takes more than the limit of {self.limits.seconds:g} s to run") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode or not output:
            raise ReplayError(f"the game's process ended with status {process.returncode} and no result")
        return output


def _do(job: _Job) -> Verdict | Film | str:
    file, limit = BytesIO(job.recording), job.limits.unpacked_bytes
    try:
        game = Game.load(job.game)
        if job.wants_film:
            return shoot(Recording(file, limit), game)
        return verify_file(file, game, job.claim and Claim(decode_claim(job.claim[0]), job.claim[1]), limit)
    except (GameError, ReplayError) as error:
        return str(error)


def work() -> None:
    """Be a worker: read one job from standard input, and write its result to standard output."""
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Job)
    faulthandler.dump_traceback_later(2 * job.limits.seconds, exit=True)  # in case the service has died
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # it has a lower limit already, or the system has none
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_WORKER_BYTES, MAX_WORKER_BYTES))
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # a game may print
        output.write(msgspec.json.encode(_do(job)))
