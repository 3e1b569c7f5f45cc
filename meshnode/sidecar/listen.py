"""The channel over one loopback port, for TCP and WebSocket, behind a token.

One game is attached at a time, and a newer one takes its place. Whoever attaches is first given the
match so far, from a journal on disk, so a game that was reloaded misses nothing.
"""

import asyncio
import errno
import os
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from meshnode.session.spool import MAX_DISK_BYTES
from meshnode.sidecar.listen_wires import Connection
from meshnode.sidecar.stdio import BEHIND_BYTES, CHUNK_BYTES, STDIN

if TYPE_CHECKING:
    from meshnode.sidecar.core import Sidecar

HOST = "127.0.0.1"
MAX_STRANGERS = 32  # connections that have not shown the token yet

_PASSING = re.compile(rb'^\{"event":"(?:clock|input|frame|status)".*\n', re.MULTILINE)
_PASSING_OR_ERROR = re.compile(rb'^\{"event":"(?:clock|input|frame|status|error)".*\n', re.MULTILINE)
_OF_A_TICK = re.compile(rb'\{"event":"(?:tick|message|draw|seed|snapshot)".*?,"tick":(\d+)')


async def open_channel(sidecar: "Sidecar", attach_wait_s: float) -> "Listening":
    channel = Listening(sidecar, attach_wait_s)
    port = await channel.bind()
    url = f"ws://{HOST}:{port}/?token={channel.token}"
    announcement = {"event": "listening", "host": HOST, "port": port, "token": channel.token, "url": url}
    print(msgspec.json.encode(announcement).decode(), flush=True)
    return channel


class _Journal:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0

    def append(self, lines: bytes) -> None:
        if self._size > MAX_DISK_BYTES:
            raise OSError(errno.ENOSPC, f"--listen keeps at most {MAX_DISK_BYTES >> 30} GiB of a match")
        self._size += self._file.write(lines)

    def so_far(self, from_tick: int) -> Iterator[bytes]:
        """What is there at this call, in chunks of whole lines, less the ticks before `from_tick`."""
        return self._chunks(self._size, from_tick)

    def _chunks(self, end: int, from_tick: int) -> Iterator[bytes]:
        offset = 0
        while offset < end:
            self._file.seek(offset)
            chunk = self._file.read(min(CHUNK_BYTES, end - offset))
            if not chunk.endswith(b"\n"):
                chunk += self._file.readline()
            self._file.seek(self._size)
            offset += len(chunk)
            yield b"".join(
                line
                for line in chunk.splitlines(keepends=True)
                if not (found := _OF_A_TICK.match(line)) or int(found[1]) >= from_tick
            )


class Listening:
    def __init__(self, sidecar: "Sidecar", attach_wait_s: float) -> None:
        self.token = secrets.token_hex(16)
        self._loop = asyncio.get_running_loop()
        self._sidecar, self._attach_wait_s = sidecar, attach_wait_s
        self._journal = _Journal()
        self._game: Connection | None = None
        self._strangers: list[Connection] = []
        self._giving_up: asyncio.TimerHandle | None = None
        self._may_read = True
        self._is_closing = False
        self._is_done = asyncio.Event()  # no game will read any more

    async def bind(self) -> int:
        self._server = await self._loop.create_server(self._accept, HOST, 0)
        if sys.stdin is None:
            self._expect_game()
        elif not sys.stdin.isatty():
            threading.Thread(target=self._outlast_launcher, daemon=True).start()
        port: int = self._server.sockets[0].getsockname()[1]
        return port

    def write(self, lines: bytes) -> None:
        if self._game:
            self._game.write(lines)
        self._journal.append((_PASSING_OR_ERROR if self._game else _PASSING).sub(b"", lines))

    @property
    def is_behind(self) -> bool:
        return self._game is None or self._game.backlog_bytes > BEHIND_BYTES

    def set_reading(self, reading: bool) -> None:
        if self._game and reading != self._may_read:
            self._game.set_reading(reading)
        self._may_read = reading

    async def close(self) -> None:
        """A game that is reloading, or has not come yet, still gets its wait to learn how it ended."""
        self._is_closing = True
        self.set_reading(True)
        if self._game:
            self._game.finish()
        elif self._sidecar.leaving.is_set():
            self._is_done.set()
        else:
            self._expect_game()
        try:
            await self._is_done.wait()
        finally:
            self._server.close()
            for connection in filter(None, [self._game, *self._strangers]):
                connection.drop()

    def attach(self, connection: Connection, from_tick: int) -> None:
        if self._game:
            self._detach(self._game)
        if self._giving_up:
            self._giving_up.cancel()
        self._strangers.remove(connection)
        self._game, self._giving_up = connection, None
        connection.set_reading(self._may_read)
        connection.start(self._journal.so_far(from_tick))
        if self._is_closing:
            connection.finish()

    def feed(self, data: bytes) -> None:
        self._sidecar.feed(data)

    def forget(self, connection: Connection) -> None:
        if connection in self._strangers:
            self._strangers.remove(connection)
        elif connection is self._game:
            self._detach(connection)
            if self._is_closing and (connection.was_sent_all or self._sidecar.leaving.is_set()):
                self._is_done.set()
            self._expect_game()

    def _accept(self) -> Connection:
        self._strangers.append(Connection(self))
        for oldest in self._strangers[:-MAX_STRANGERS]:
            oldest.drop()
        return self._strangers[-1]

    def _detach(self, game: Connection) -> None:
        game.drop()
        self.feed(b"\n")  # half a line must not spoil the next game's first
        self._game = None

    def _expect_game(self) -> None:
        if self._game is None and self._giving_up is None:
            self._giving_up = self._loop.call_later(self._attach_wait_s, self._give_up)

    def _give_up(self) -> None:
        self._is_done.set()
        self._sidecar.hang_up()

    def _outlast_launcher(self) -> None:
        """While a launcher holds standard input open, its game may take any time to attach first."""
        with suppress(OSError):
            while os.read(STDIN, CHUNK_BYTES):
                pass
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._expect_game)
