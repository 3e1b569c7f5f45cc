"""The channel over standard input and output.

Pipes and sockets, the usual case, are served by the loop itself, with no thread in the way. Whatever
may block (a terminal, a pipe on Windows, a game that is not reading) is left to a thread.
"""

import asyncio
import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable

from meshnode.session.spool import Spool
from meshnode.sidecar.channel import Listener

STDIN, STDOUT = 0, 1
CHUNK_BYTES = 1 << 16
BEHIND_BYTES = 1 << 18
PATIENCE_S = 3.0  # with a game that has closed its input and reads nothing
_CHECK_S = 0.25


def _is_pollable(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class Stdio:
    def __init__(self, listener: Listener) -> None:
        self._loop = asyncio.get_running_loop()
        self._listener = listener
        self._polled = [each for each in (STDIN, STDOUT) if _is_pollable(each)]
        for descriptor in self._polled:
            os.set_blocking(descriptor, False)
        self._output = _Output(lambda: self._from_thread(listener.hang_up))
        self._at_end = False
        self._may_read = threading.Event()
        self.set_reading(True)
        if STDIN not in self._polled:
            threading.Thread(target=self._read_blocking, daemon=True).start()

    def write(self, lines: bytes) -> None:
        self._output.write(lines)

    @property
    def is_behind(self) -> bool:
        return self._output.backlog_bytes > BEHIND_BYTES

    def set_reading(self, reading: bool) -> None:
        if self._at_end or reading == self._may_read.is_set():
            return
        (self._may_read.set if reading else self._may_read.clear)()
        if STDIN in self._polled and reading:
            self._loop.add_reader(STDIN, self._read_ready)
        elif STDIN in self._polled:
            self._loop.remove_reader(STDIN)
            self._loop.call_later(_CHECK_S, self._look_for_hang_up)

    async def close(self) -> None:
        self.set_reading(True)
        output, waiting_since = self._output, time.monotonic()
        try:
            while output.backlog_bytes:
                if self._at_end and time.monotonic() > max(waiting_since, output.progress_at) + PATIENCE_S:
                    break
                await asyncio.sleep(0.01)
        finally:
            self.set_reading(False)
            for descriptor in self._polled:  # the parent may share these
                os.set_blocking(descriptor, True)

    def _take(self, data: bytes) -> None:
        if data:
            self._listener.feed(data)
        else:
            self.set_reading(False)
            self._at_end = True
            self._listener.feed(b"\n")  # a last line needs no newline
            self._listener.hang_up()

    def _read_ready(self) -> None:
        try:
            data = os.read(STDIN, CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._take(data)

    def _look_for_hang_up(self) -> None:
        """Back-pressure must not hide that the game has gone. What it left in the pipe is bounded."""
        if sys.platform == "win32" or self._at_end or self._may_read.is_set():
            return
        watcher = select.poll()
        watcher.register(STDIN, select.POLLHUP)
        if not watcher.poll(0):
            self._loop.call_later(_CHECK_S, self._look_for_hang_up)
            return
        while not self._at_end:
            self._read_ready()

    def _read_blocking(self) -> None:
        taken = threading.Semaphore(0)

        def take(data: bytes) -> None:
            self._take(data)
            taken.release()

        while not self._at_end and self._may_read.wait():
            try:
                data = os.read(STDIN, CHUNK_BYTES)
            except OSError:  # a terminal that was closed
                data = b""
            self._from_thread(take, data)
            taken.acquire()

    def _from_thread(self, callback: Callable[..., None], *arguments: bytes) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback, *arguments)


class _Output:
    """Writes at once what fits. The rest is spooled for a thread, which owns the output until it is empty."""

    def __init__(self, on_broken: Callable[[], None]) -> None:
        self.backlog_bytes = 0
        self.progress_at = 0.0
        self._on_broken = on_broken
        self._never_blocks = _is_pollable(STDOUT) or stat.S_ISREG(os.fstat(STDOUT).st_mode)
        self._is_broken = False
        self._spool: Spool[bytes] = Spool()
        self._changed = threading.Condition()
        threading.Thread(target=self._write_backlog, daemon=True).start()

    def write(self, data: bytes) -> None:
        if self._never_blocks and not self.backlog_bytes:
            data = data[self._write_some(data) :]
        if data and not self._is_broken:
            with self._changed:
                self._spool.put(data, len(data))
                self.backlog_bytes += len(data)
                self._changed.notify()

    def _write_some(self, data: bytes | memoryview) -> int:
        try:
            return os.write(STDOUT, data)
        except BlockingIOError:
            return 0
        except OSError:
            if not self._is_broken:
                self._is_broken = True
                self._on_broken()
            return len(data)

    def _write_backlog(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._spool.__len__)
                data = bytearray()
                while self._spool and len(data) < CHUNK_BYTES:
                    data += self._spool.take()
            rest = memoryview(data)
            while rest:
                if self._never_blocks and sys.platform != "win32":
                    select.select([], [STDOUT], [])
                rest = rest[self._write_some(rest[:CHUNK_BYTES]) :]
                self.progress_at = time.monotonic()
            with self._changed:
                self.backlog_bytes -= len(data)
