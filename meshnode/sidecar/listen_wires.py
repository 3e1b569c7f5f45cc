"""One connection to `--listen`. Its first line shows the token, and tells TCP from WebSocket.

Lines pass with no task or queue in between, since each would add to the game's latency.
"""

import asyncio
import secrets
from collections.abc import Iterator
from typing import Protocol, cast
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct

from meshnode.session.spool import Spool
from meshnode.sidecar.core import MAX_LINE_BYTES
from meshnode.sidecar.stdio import CHUNK_BYTES, PATIENCE_S
from meshnode.trust.terms import Count

MAX_FIRST_LINE_BYTES = 4096
ADMISSION_TIMEOUT_S = 10.0

_HTTP_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_TCP_REFUSAL = b'{"event":"error","message":"the first line must be an attach op with the right token"}\n'


class Owner(Protocol):
    token: str

    def attach(self, connection: "Connection", from_tick: int) -> None: ...

    def feed(self, data: bytes) -> None: ...

    def forget(self, connection: "Connection") -> None: ...


class _Attach(Struct):
    token: str
    from_tick: Count = 0


class _Tcp:
    is_open = True

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def receive(self, data: bytes) -> bytes:
        return data

    def send(self, lines: bytes) -> None:
        self._transport.write(lines)

    def finish(self) -> None:
        self._transport.write_eof()


class _WebSocket:
    """One JSON object in each message."""

    def __init__(self, transport: asyncio.Transport) -> None:
        from websockets import frames, protocol, server

        self._frames, self._open_state = frames, protocol.State.OPEN
        self._protocol = server.ServerProtocol(max_size=MAX_LINE_BYTES)
        self._transport = transport

    @property
    def is_open(self) -> bool:
        return self._protocol.state is self._open_state

    def receive(self, data: bytes) -> bytes:
        lines = b""
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if not isinstance(event, self._frames.Frame):
                self._protocol.send_response(self._protocol.accept(event))  # type: ignore[arg-type]
            elif event.opcode in self._frames.DATA_OPCODES:
                lines += bytes(event.data).replace(b"\n", b" ") + b"\n" * event.fin
        self._flush()
        return lines

    def send(self, lines: bytes) -> None:
        for line in lines.splitlines():
            self._protocol.send_text(line)
        self._flush()

    def finish(self) -> None:
        self._protocol.send_close(1000)
        self._flush()

    def _flush(self) -> None:
        if chunks := self._protocol.data_to_send():
            self._transport.write(b"".join(chunks))
            if not chunks[-1]:
                self._transport.close()


class Connection(asyncio.BufferedProtocol):
    def __init__(self, owner: Owner) -> None:
        self.backlog_bytes = 0
        self.was_sent_all = False
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._buffer = memoryview(bytearray(CHUNK_BYTES))
        self._head = b""
        self._transport: asyncio.Transport | None = None
        self._wire: _Tcp | _WebSocket | None = None  # once it has shown the token
        self._from_tick: int | None = None  # until it is attached
        self._history: Iterator[bytes] = iter(())
        self._spool: Spool[bytes] = Spool()
        self._is_level = False  # nothing waits to be sent
        self._is_full = False
        self._is_finishing = False
        self._may_read = True
        self._timeout = self._loop.call_later(ADMISSION_TIMEOUT_S, self.drop)

    def start(self, history: Iterator[bytes]) -> None:
        self._history = history
        self._pump()

    def write(self, lines: bytes) -> None:
        if self._is_level and not self._is_full:
            self._send(lines)
        else:
            self._is_level = False
            self._spool.put(lines, len(lines))
            self.backlog_bytes += len(lines)

    def finish(self) -> None:
        """Send what waits, and then the end."""
        self._is_finishing = True
        self._pump()

    def set_reading(self, reading: bool) -> None:
        self._may_read = reading
        self._update_reading()

    def drop(self) -> None:
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timeout.cancel()
        self._transport = None
        self._owner.forget(self)

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False
        self._loop.call_soon(self._pump)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        assert self._transport is not None
        data = bytes(self._buffer[:nbytes])
        if nbytes == CHUNK_BYTES:  # a flood of lines must not starve the match
            self._transport.pause_reading()
            self._loop.call_soon(self._update_reading)
        if self._wire is None:
            data = self._admit(self._transport, data)
        if self._wire is None:
            return
        data = self._wire.receive(data)
        if self._from_tick is not None and self._wire.is_open:
            from_tick, self._from_tick = self._from_tick, None
            self._timeout.cancel()
            self._owner.attach(self, from_tick)
        if data:
            self._owner.feed(data)

    def _admit(self, transport: asyncio.Transport, data: bytes) -> bytes:
        """Returns the bytes that are the wire's to read."""
        self._head += data
        line, newline, rest = self._head.partition(b"\n")
        if not newline and len(line) < MAX_FIRST_LINE_BYTES:
            return b""
        is_http = line.startswith(b"GET ")
        self._from_tick = _admitted_from(line[:MAX_FIRST_LINE_BYTES], is_http, self._owner.token)
        if self._from_tick is None:
            transport.write(_HTTP_REFUSAL if is_http else _TCP_REFUSAL)
            transport.close()
        else:
            self._wire = _WebSocket(transport) if is_http else _Tcp(transport)
        return self._head if is_http else rest

    def _update_reading(self) -> None:
        if self._transport and not self._transport.is_closing():
            (self._transport.resume_reading if self._may_read else self._transport.pause_reading)()

    @property
    def _is_open(self) -> bool:
        is_connected = self._transport is not None and not self._transport.is_closing()
        return is_connected and self._wire is not None and self._wire.is_open and not self.was_sent_all

    def _send(self, lines: bytes) -> None:
        if self._wire and self._is_open:
            self._wire.send(lines)

    def _pump(self) -> None:
        """Send one chunk of what waits. The match gets a turn before the next."""
        if self._is_full or not (self._wire and self._is_open):
            return
        chunk = next(self._history, None)
        if chunk is None and self._spool:
            chunk = b""
            while self._spool and len(chunk) < CHUNK_BYTES:
                chunk += self._spool.take()
            self.backlog_bytes -= len(chunk)
        self._is_level = chunk is None
        if chunk is not None:
            self._send(chunk)
            self._loop.call_soon(self._pump)
        elif self._is_finishing:
            self._end(self._wire)

    def _end(self, wire: _Tcp | _WebSocket) -> None:
        assert self._transport is not None
        if self._transport.get_write_buffer_size():
            self._loop.call_later(0.01, self._pump)
            return
        # The game closes first: to close with its lines unread would reset the connection, and lose the end.
        wire.finish()
        self.was_sent_all = True
        self._timeout = self._loop.call_later(PATIENCE_S, self.drop)


def _admitted_from(line: bytes, is_http: bool, token: str) -> int | None:
    """The first tick that a first line asks for, or None if it lacks the token."""
    try:
        if is_http:
            query = line.decode().split(" ")[1].partition("?")[2]
            asked = msgspec.convert(dict(parse_qsl(query)), _Attach, strict=False)
        else:
            asked = msgspec.json.decode(line.decode("utf-8-sig"), type=_Attach)
        return asked.from_tick if secrets.compare_digest(asked.token.encode(), token.encode()) else None
    except (ValueError, RecursionError):
        return None
