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

from meshnode.session.spool import MAX_DISK_BYTES, Spool
from meshnode.sidecar.listen_wires import CHUNK_BYTES, HOST, Wire, admit
from meshnode.sidecar.stdio import BEHIND_BYTES, PATIENCE_S, STDIN

if TYPE_CHECKING:
    from meshnode.sidecar.core import Sidecar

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

    def close(self) -> None:
        self._file.close()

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


class _Game:
    """An attached game, and what it has yet to be sent."""

    def __init__(self, wire: Wire, history: Iterator[bytes]) -> None:
        self.wire = wire
        self.backlog_bytes = 0
        self.was_sent_all = False
        self._history = history
        self._spool: Spool[bytes] = Spool()
        self._has_news = asyncio.Event()
        self._is_finishing = False
        self.sending = asyncio.create_task(self._send_all())

    def write(self, lines: bytes) -> None:
        self._spool.put(lines, len(lines))
        self.backlog_bytes += len(lines)
        self._has_news.set()

    def finish(self) -> None:
        self._is_finishing = True
        self._has_news.set()

    def drop(self) -> None:
        self.sending.cancel()
        self.wire.abort()

    async def _send_all(self) -> None:
        with suppress(ConnectionError):
            for chunk in self._history:
                await self.wire.send(chunk)
                await asyncio.sleep(0)  # the match goes on meanwhile
            while self._spool or not self._is_finishing:
                if not self._spool:
                    self._has_news.clear()
                    await self._has_news.wait()
                chunk = b""
                while self._spool and len(chunk) < CHUNK_BYTES:
                    chunk += self._spool.take()
                await self.wire.send(chunk)
                self.backlog_bytes -= len(chunk)
                if self._spool:
                    await asyncio.sleep(0)
            self.was_sent_all = True
            await self.wire.finish()


class Listening:
    def __init__(self, sidecar: "Sidecar", attach_wait_s: float) -> None:
        self.token = secrets.token_hex(16)
        self._loop = asyncio.get_running_loop()
        self._sidecar, self._attach_wait_s = sidecar, attach_wait_s
        self._journal = _Journal()
        self._game: _Game | None = None
        self._strangers: list[asyncio.StreamWriter] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._giving_up: asyncio.TimerHandle | None = None
        self._may_read = asyncio.Event()
        self._may_read.set()
        self._is_closing = False
        self._is_done = asyncio.Event()  # no game will read any more

    async def bind(self) -> int:
        self._server = await asyncio.start_server(self._on_connection, HOST, 0)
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
        (self._may_read.set if reading else self._may_read.clear)()

    async def close(self) -> None:
        """A game that is reloading, or has not come yet, still gets its wait to learn how it ended."""
        self._is_closing = True
        self._may_read.set()
        if self._game:
            self._finish(self._game)
        elif self._sidecar.leaving.is_set():
            self._is_done.set()
        else:
            self._expect_game()
        try:
            await self._is_done.wait()
        finally:
            self._server.close()
            if self._game:
                self._game.drop()
            for connection in self._connections:
                connection.cancel()
            self._journal.close()

    def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._strangers.append(writer)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers[-1 - MAX_STRANGERS].close()
        try:
            try:
                wire, from_tick = await admit(reader, writer, self.token)
            finally:
                self._strangers.remove(writer)
            await self._play(_Game(wire, self._journal.so_far(from_tick)))
        except (OSError, ValueError):  # refused or broken off: the game may try again
            pass
        finally:
            writer.close()

    async def _play(self, game: _Game) -> None:
        if self._game:
            self._detach(self._game)
        if self._giving_up:
            self._giving_up.cancel()
        self._game, self._giving_up = game, None
        if self._is_closing:
            self._finish(game)
        try:
            while await self._may_read.wait() and (data := await game.wire.receive()) and self._game is game:
                self._sidecar.feed(data)
                if len(data) == CHUNK_BYTES:
                    await asyncio.sleep(0)  # a flood of lines must not starve the match
        finally:
            if self._game is game:
                self._detach(game)
                if self._is_closing and (game.was_sent_all or self._sidecar.leaving.is_set()):
                    self._is_done.set()
                self._expect_game()

    def _detach(self, game: _Game) -> None:
        self._sidecar.feed(b"\n")  # half a line must not spoil the next game's first
        game.drop()
        self._game = None

    def _finish(self, game: _Game) -> None:
        game.finish()

        def wait_for_its_close(sending: asyncio.Task[None]) -> None:
            # Closing first, with lines of the game's unread, could reset the connection and lose the end.
            if not sending.cancelled():
                self._loop.call_later(PATIENCE_S, self._is_done.set)

        game.sending.add_done_callback(wait_for_its_close)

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
