"""What the relay and a node's tunnel add to aiohttp's WebSockets."""

import asyncio
import contextlib
from collections import deque

from aiohttp import (
    ClientError,
    ClientHandlerType,
    ClientRequest,
    ClientResponse,
    ClientWebSocketResponse,
    web,
)

MAX_UNSENT_BYTES = 8 << 20


async def refuse_redirects(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """`ws_connect` follows them, and a node contacts only the host that it was given."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise ClientError("the server answered with a redirect")
    return response


class Outbox:
    """Sends in order and never makes its caller wait. A reader that falls too far behind is hung up on."""

    def __init__(
        self, socket: "web.WebSocketResponse | ClientWebSocketResponse[bool]", origin: str = ""
    ) -> None:
        self.origin = origin
        self._socket = socket
        self._queue: deque[bytes | str] = deque()
        self._unsent_bytes = 0
        self._is_closing = False
        self._has_work = asyncio.Event()
        self._writer = asyncio.create_task(self._write())

    def send(self, message: bytes | str) -> None:
        if self._is_closing:
            return
        self._unsent_bytes += len(message)
        self._queue.append(message)
        self._has_work.set()
        if self._unsent_bytes > MAX_UNSENT_BYTES:
            self._is_closing = True
            self._queue.clear()
            self._writer.cancel()

    def close(self) -> None:
        """Once what is queued has gone."""
        self._is_closing = True
        self._has_work.set()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._writer])

    async def _write(self) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while self._queue or not self._is_closing:
                    await self._has_work.wait()
                    self._has_work.clear()
                    while self._queue:
                        message = self._queue.popleft()
                        self._unsent_bytes -= len(message)
                        if isinstance(message, str):
                            await self._socket.send_str(message)
                        else:
                            await self._socket.send_bytes(message)
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), 1)
