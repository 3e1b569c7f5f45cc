"""Runs a `Relay` on one port number: UDP for nodes, and TCP for WebSockets, health and metrics."""

import asyncio
import contextlib
import itertools
import os
import socket
import ssl
from collections.abc import AsyncIterator
from pathlib import Path
from time import perf_counter_ns, thread_time_ns
from typing import Any

import msgspec
from aiohttp import WSMsgType, web

from meshnode.net.address import HostPort, format_address
from meshnode.net.udp import Links
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback import metrics
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.limits import origin_of
from meshnode.relayfallback.mirror import Mirror
from meshnode.relayfallback.relay import MAX_FRAME_BYTES, Relay
from meshnode.relayfallback.websocket import Outbox
from meshnode.trust.identity import Identity, recover

LOGIN_S = 10.0
HEARTBEAT_S = 10.0
READS_PER_TURN = 16  # few, so that a tick does not wait for the packets that came after its last input
BUSY_SHARE = 0.5  # of a core
LOAD_WINDOW_NS = 250_000_000
PORT_TRIES = 20  # with port 0, for a number that is free on both UDP and TCP


class Server:
    """Make it inside the running loop, then `start` it. `options` go to `Relay`. Raises ValueError."""

    def __init__(
        self, identity: Identity, address: HostPort, archive: Archive, quic: str | None = None, **options: Any
    ) -> None:
        self._links, self._listener = _bind(identity, address, quic)
        self.port = self._links.port
        self.relay = Relay(identity, self._links.endpoint, archive, perf_counter_ns(), **options)
        self._key = identity.public
        self._mirror = Mirror(self._links.socket)
        self._links.endpoint.on_stray = self._mirror.receive
        self._links.companion = self._poll
        self._measured_ns, self._used_ns = perf_counter_ns(), thread_time_ns()
        self._outboxes: set[Outbox] = set()
        self._tunnel_numbers = itertools.count()
        app = web.Application()
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get(f"/{self._key.hex()}", self._serve_browser)
        app.router.add_get(f"/{self._key.hex()}/tunnel", self._serve_tunnel)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=LOGIN_S)

    async def start(self, tls: ssl.SSLContext | None = None) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, ssl_context=tls).start()

    async def close(self) -> None:
        """Lobbies and matches stay in the archive, and go on when a relay next starts there."""
        self.relay.browsers.clear()
        self._links.endpoint.close()
        self._links.abort()
        self._mirror.close()
        for outbox in self._outboxes:
            outbox.close()
        await self._runner.cleanup()

    def _poll(self, now_ns: int) -> int:
        if (window_ns := now_ns - self._measured_ns) > LOAD_WINDOW_NS:
            used_ns = thread_time_ns()
            self.relay.matches.is_busy = used_ns - self._used_ns > BUSY_SHARE * window_ns
            self._measured_ns, self._used_ns = now_ns, used_ns
        return self.relay.poll(now_ns)

    async def _health(self, _: web.Request) -> web.Response:
        if self.relay.trouble:
            return web.json_response({"status": "cannot store", "cause": self.relay.trouble}, status=503)
        return web.json_response({"status": "ok"})

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(text=metrics.render(self.relay))

    @contextlib.asynccontextmanager
    async def _accept(
        self, request: web.Request, max_bytes: int
    ) -> AsyncIterator[tuple[web.WebSocketResponse, Outbox]]:
        origin = origin_of((request.remote or "", 0))
        if not self.relay.open_socket(origin, perf_counter_ns()):
            raise web.HTTPTooManyRequests(text="the relay has as many connections as its limits allow\n")
        try:
            websocket = web.WebSocketResponse(heartbeat=HEARTBEAT_S, max_msg_size=max_bytes, compress=False)
            await websocket.prepare(request)
            self._outboxes.add(outbox := Outbox(websocket, origin))
            try:
                yield websocket, outbox
            finally:
                self._outboxes.remove(outbox)
                outbox.close()
        finally:
            self.relay.close_socket(origin)

    async def _serve_tunnel(self, request: web.Request) -> web.WebSocketResponse:
        address = (f"tunnel {next(self._tunnel_numbers)}", 0)
        async with self._accept(request, 2048) as (websocket, outbox):
            self.relay.tunnels[address] = outbox
            try:
                with contextlib.suppress(TimeoutError):  # a link's probes never pause so long
                    while (message := await websocket.receive(LOGIN_S)).type is WSMsgType.BINARY:
                        self._links.inject(message.data, address)
            finally:
                del self.relay.tunnels[address]
        return websocket

    async def _serve_browser(self, request: web.Request) -> web.WebSocketResponse:
        async with self._accept(request, MAX_FRAME_BYTES) as (websocket, outbox):
            if (key := await self._challenge(websocket)) is None:
                return websocket
            self.relay.log_in(key, outbox)
            try:
                async for message in websocket:
                    if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                        break
                    frame = message.data.strip().encode() if message.type is WSMsgType.TEXT else message.data
                    if self.relay.browsers.get(key) is outbox:
                        self.relay.receive(key, frame, perf_counter_ns())
                        self._links.wake()
            finally:
                if self.relay.browsers.get(key) is outbox:
                    del self.relay.browsers[key]
        return websocket

    async def _challenge(self, websocket: web.WebSocketResponse) -> bytes | None:
        nonce = os.urandom(32)
        with contextlib.suppress(ConnectionError):
            await websocket.send_json({"event": "challenge", "nonce": nonce.hex()})
            with contextlib.suppress(TimeoutError, TypeError, ValueError, RecursionError):
                text = await asyncio.wait_for(websocket.receive_str(), LOGIN_S)
                login = msgspec.json.decode(text, type=wire.Login)
                key = recover(wire.login_digest(self._key, nonce), bytes.fromhex(login.signature))
                if key == bytes.fromhex(login.key):
                    return key
            await websocket.send_str(wire.encode(wire.Refused("the login did not prove its key")).decode())
        return None


def _bind(identity: Identity, address: HostPort, quic: str | None) -> tuple[Links, socket.socket]:
    for tries_left in reversed(range(1 if address[1] else PORT_TRIES)):
        links = None
        try:
            links = Links(identity, address, quic, max_reads=READS_PER_TURN, is_node=False)
            place, family = links.socket.getsockname(), links.socket.family
            both = family == socket.AF_INET6 and place[0] == "::"
            return links, socket.create_server(place, family=family, dualstack_ipv6=both)
        except OSError as error:
            if links:
                links.abort()
            if not tries_left:
                raise ValueError(f"cannot listen on {format_address(address)}: {error.strerror}") from None
    raise AssertionError("the last try returns or raises")


def load_tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """Raises ValueError."""
    if certificate is None:
        if key is not None:
            raise ValueError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        files = f"{certificate} and {key}" if key else certificate
        raise ValueError(f"{files}: cannot load a PEM certificate and its key: {error.strerror}") from None
    return context
