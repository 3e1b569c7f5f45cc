"""Keeps a node linked to its relay: over UDP, and through a WebSocket for as long as UDP does not work."""

import asyncio
import contextlib
import importlib
import os
from collections.abc import Callable
from time import perf_counter_ns

from meshnode.net.address import CARRIED
from meshnode.net.udp import Links
from meshnode.relayfallback.url import RelayUrl

UDP_FIRST_S = 0.4  # before a WebSocket is tried as well
RETRY_S = 0.5
CONNECT_S = 10.0
SILENCE_S = 5.0


class Uplink:
    def __init__(self, links: Links, url: RelayUrl, *, udp: bool = True) -> None:
        self.trouble: str | None = None  # why the last WebSocket failed
        self.send: Callable[[bytes], None] = self._discard  # a packet into the tunnel
        self._links, self._url = links, url
        links.add_peer(url.key, [(url.host, url.port)] if udp else [])
        self.task = asyncio.create_task(self._keep_up(UDP_FIRST_S if udp else 0))  # cancel it to stop

    def _discard(self, packet: bytes) -> None:
        pass

    def _has_udp(self) -> bool:
        path = self._links.path(self._url.key)
        return path is not None and path.name != "relay"

    async def _keep_up(self, wait_s: float) -> None:
        await asyncio.sleep(wait_s)
        while True:
            if not self._has_udp():
                await self._tunnel()
            await asyncio.sleep(RETRY_S)

    async def _tunnel(self) -> None:
        # A quarter of a second to import, so only on demand and beside the match.
        await asyncio.to_thread(importlib.import_module, "meshnode.relayfallback.websocket")
        import aiohttp

        from meshnode.relayfallback.websocket import Outbox, refuse_redirects

        links, key = self._links, self._url.key
        timeout = aiohttp.ClientTimeout(total=CONNECT_S)
        try:
            async with aiohttp.ClientSession(timeout=timeout, middlewares=[refuse_redirects]) as session:
                websocket = await session.ws_connect(self._url.tunnel, max_msg_size=2048)
                outbox = Outbox(websocket)
                self.send, self.trouble = outbox.send, None
                links.endpoint.carry(key, True, perf_counter_ns())
                try:
                    # With UDP back the tunnel falls silent, and one end or the other hangs up.
                    with contextlib.suppress(TimeoutError):
                        while (
                            message := await websocket.receive(SILENCE_S)
                        ).type is aiohttp.WSMsgType.BINARY:
                            links.inject(message.data, CARRIED)
                finally:
                    self.send = self._discard
                    links.endpoint.carry(key, False, perf_counter_ns())
                    outbox.close()
                    await outbox.wait_closed()
        except aiohttp.WSServerHandshakeError as error:
            causes = {404: "what answers there is not the relay with that key", 429: "the relay is full"}
            self.trouble = causes.get(error.status, f"the server answered with status {error.status}")
        except aiohttp.ClientSSLError as error:
            self.trouble = f"TLS failed: {getattr(error.os_error, 'verify_message', error.os_error.strerror)}"
        except aiohttp.ClientConnectorDNSError:
            self.trouble = "its name is unknown"
        except aiohttp.ClientConnectorError as error:
            self.trouble = os.strerror(error.errno).lower() if error.errno else "no answer"
        except (aiohttp.ClientError, OSError) as error:
            self.trouble = str(error) or "no answer"
