"""Getting in to `--listen`: the first line of a connection shows the token, and tells TCP from WebSocket."""

import asyncio
import secrets
from importlib import import_module
from typing import TYPE_CHECKING, Protocol
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct

from meshnode.sidecar.core import MAX_LINE_BYTES
from meshnode.trust.terms import Count

if TYPE_CHECKING:
    from aiohttp import web

HOST = "127.0.0.1"
CHUNK_BYTES = 1 << 16
MAX_FIRST_LINE_BYTES = 4096
ADMISSION_TIMEOUT_S = 10.0

_HTTP_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_TCP_REFUSAL = (
    msgspec.json.encode(
        {
            "event": "error",
            "message": 'the first line must be {"op":"attach","token":...} with the right token',
        }
    )
    + b"\n"
)


class Wire(Protocol):
    async def receive(self) -> bytes:
        """Bytes of lines, or none once the game has closed."""

    async def send(self, lines: bytes) -> None:
        """Waits while the game is not reading."""

    async def finish(self) -> None:
        """Say that there is no more."""

    def abort(self) -> None: ...


class _Attach(Struct):
    token: str
    from_tick: Count = 0


async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str) -> tuple[Wire, int]:
    """The wire and the first tick that the game wants. Raises ValueError or OSError if it is refused."""
    async with asyncio.timeout(ADMISSION_TIMEOUT_S):
        head = b""
        while b"\n" not in head and len(head) < MAX_FIRST_LINE_BYTES and (data := await reader.read(1 << 20)):
            head += data
        line, _, rest = head.partition(b"\n")
        is_http = line.startswith(b"GET ")
        try:
            asked = _parse(line[:MAX_FIRST_LINE_BYTES], is_http)
            if not secrets.compare_digest(asked.token.encode(), token.encode()):
                raise ValueError("wrong token")
        except (ValueError, RecursionError):
            writer.write(_HTTP_REFUSAL if is_http else _TCP_REFUSAL)
            raise ValueError("refused") from None
        wire = await _WebSocket.accept(writer, head) if is_http else _Tcp(reader, writer, rest)
        return wire, asked.from_tick


def _parse(line: bytes, is_http: bool) -> _Attach:
    if is_http:
        query = line.decode().split(" ")[1].partition("?")[2]
        return msgspec.convert(dict(parse_qsl(query)), _Attach, strict=False)
    return msgspec.json.decode(line.decode("utf-8-sig"), type=_Attach)


class _Tcp:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, unread: bytes) -> None:
        self._reader, self._writer, self._unread = reader, writer, unread

    async def receive(self) -> bytes:
        unread, self._unread = self._unread, b""
        return unread or await self._reader.read(CHUNK_BYTES)

    async def send(self, lines: bytes) -> None:
        self._check_open()
        self._writer.write(lines)
        await self._writer.drain()

    async def finish(self) -> None:
        self._writer.transport.set_write_buffer_limits(0)
        await self.send(b"")
        self._check_open()
        self._writer.write_eof()

    def abort(self) -> None:
        self._writer.transport.abort()

    def _check_open(self) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError


class _WebSocket:
    """One JSON object in each message."""

    def __init__(self, socket: "web.WebSocketResponse", transport: asyncio.WriteTransport) -> None:
        self._socket, self._transport = socket, transport
        self._is_over = asyncio.Event()

    @classmethod
    async def accept(cls, writer: asyncio.StreamWriter, request_bytes: bytes) -> "_WebSocket":
        transport = writer.transport
        transport.pause_reading()  # type: ignore[attr-defined]
        await asyncio.to_thread(import_module, "aiohttp.web")  # too slow for start-up, or for the loop
        from aiohttp import web

        accepted: asyncio.Future[_WebSocket] = asyncio.get_running_loop().create_future()

        async def upgrade(request: web.BaseRequest) -> web.StreamResponse:
            socket = web.WebSocketResponse(compress=False, max_msg_size=MAX_LINE_BYTES)
            await socket.prepare(request)
            accepted.set_result(wire := cls(socket, transport))
            await wire._is_over.wait()
            return socket

        if transport.is_closing():
            raise ConnectionResetError
        protocol = web.Server(upgrade, access_log=None)()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        protocol.data_received(request_bytes)
        transport.resume_reading()  # type: ignore[attr-defined]
        return await accepted

    async def receive(self) -> bytes:
        data = (await self._socket.receive()).data
        data = data.encode() if isinstance(data, str) else data
        return data + b"\n" if isinstance(data, bytes) else b""

    async def send(self, lines: bytes) -> None:
        from aiohttp import WSMsgType

        for line in lines.splitlines():
            await self._socket.send_frame(line, WSMsgType.TEXT)

    async def finish(self) -> None:
        await self._socket.close()

    def abort(self) -> None:
        self._is_over.set()
        self._transport.close()
