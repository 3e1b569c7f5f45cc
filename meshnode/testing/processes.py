"""Real sidecar processes, spoken to as a game would."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from meshnode.testing.folder import SessionFolder, write_session

TIMEOUT_S = 60.0
EXIT_TIMEOUT_S = 20.0
MAX_LOG_BYTES = 1 << 16

Event = dict[str, Any]
_decode_lines = msgspec.json.Decoder().decode_lines
# A folder build is its own interpreter.
COMMAND = (sys.executable,) if getattr(sys, "frozen", False) else (sys.executable, "-m", "meshnode")


class SidecarProcess(asyncio.SubprocessProtocol):
    """`meshnode ARGUMENTS`. Every event goes to `on_event`, which by default keeps it in `events`."""

    def __init__(self, *arguments: object) -> None:
        self.command: Sequence[str] = COMMAND
        self.arguments = [str(each) for each in arguments]
        self.events: list[Event] = []
        self.on_event: Callable[[Event], None] = self.events.append
        self.log = b""  # the end of its standard error
        self.exit_status: int | None = None
        self._partial = b""
        self._changed = asyncio.Event()
        self._process: asyncio.SubprocessTransport | None = None

    async def start(self) -> "SidecarProcess":
        """Also starts it again, as a new process with no events, once it has exited."""
        self.events.clear()
        self.exit_status, self._partial = None, b""
        self._process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *self.command, *self.arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        return self

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.get_pid()

    def pipe(self, descriptor: int) -> Any:
        """The asyncio transport of its standard input (0) or output (1)."""
        assert self._process is not None
        return self._process.get_pipe_transport(descriptor)

    def send(self, op: str, **fields: Any) -> None:
        self.write(msgspec.json.encode({"op": op, **fields}) + b"\n")

    def write(self, data: bytes) -> None:
        if not self.pipe(0).is_closing():
            self.pipe(0).write(data)

    def all(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.get("event") == kind]

    async def first(self, kind: str, where: Callable[[Event], object] = bool, **fields: Any) -> Event:
        """Wait for the first event of a kind that has these fields and passes `where`."""
        wanted, seen = {"event": kind, **fields}.items(), 0

        def is_found() -> bool:
            nonlocal seen
            while seen < len(self.events) and not (
                wanted <= self.events[seen].items() and where(self.events[seen])
            ):
                seen += 1
            return seen < len(self.events)

        await self.until(is_found, f"an event with {dict(wanted)}")
        return self.events[seen]

    async def until(self, condition: Callable[[], object], what: str, timeout_s: float = TIMEOUT_S) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition() and self.exit_status is None:
                    self._changed.clear()
                    await self._changed.wait()
        if not condition():
            fate = "timed out" if self.exit_status is None else f"it exited with {self.exit_status}"
            raise TimeoutError(
                f"waited for {what}, but {fate}. {self.events[-3:]}\n{self.log.decode(errors='replace')}"
            )

    async def wait(self) -> int | None:
        await self.until(lambda: self.exit_status is not None, "the sidecar to exit", EXIT_TIMEOUT_S)
        return self.exit_status

    async def close(self) -> int | None:
        """Close its standard input, so that it leaves, and return its exit status."""
        self.pipe(0).close()
        return await self.wait()

    async def kill(self) -> None:
        if self._process is not None and self.exit_status is None:
            self._process.close()
            await self.wait()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.log = (self.log + data)[-MAX_LOG_BYTES:]
        else:
            lines, _, self._partial = (self._partial + data).rpartition(b"\n")
            for event in _decode_lines(lines):
                self.on_event(event)
        self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._process is not None
        self.exit_status = self._process.get_returncode()
        self._process.close()
        self._changed.set()


class Sidecars(list[SidecarProcess]):
    """By seat, then the spectators."""

    def __init__(self, files: SessionFolder, options: Sequence[object]) -> None:
        super().__init__(SidecarProcess("run", files.session, "--key", key, *options) for key in files.keys)
        self.files = files


@asynccontextmanager
async def sidecars(
    players: int, *, options: Sequence[object] = (), start: bool = True, **session: Any
) -> AsyncIterator[Sidecars]:
    """Launch the founders of a new session, and kill whatever still runs at the end.

    `options` go on each command line, and `session` to `write_session`.
    """
    with TemporaryDirectory(prefix="meshnode-") as folder:
        nodes = Sidecars(write_session(Path(folder), players, **session), options)
        try:
            for node in nodes[:players] if start else ():
                await node.start()
            yield nodes
        finally:
            await asyncio.gather(*(node.kill() for node in nodes))
