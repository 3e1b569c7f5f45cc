"""Runs an `Endpoint` on a real socket under asyncio."""

import asyncio
import contextlib
import ipaddress
import logging
import select
import socket
import threading
from collections.abc import Callable, Iterable
from time import perf_counter_ns  # monotonic_ns steps by 15.6 ms on Windows before Python 3.13
from typing import TypeVar

from meshnode.net.address import Address, HostPort, as_ipv6, is_loopback
from meshnode.net.courtesy import Courtesy
from meshnode.net.endpoint import Endpoint
from meshnode.net.impairment import Impairment
from meshnode.net.quic import pick_engine
from meshnode.net.socket_io import MAX_READS, SocketIo
from meshnode.net.transport import Path
from meshnode.net.wide import NARROW, Wide
from meshnode.trust.identity import Identity
from meshnode.units import NEVER_NS

__all__ = ["Impairment", "Links", "ask", "bind_udp", "resolve"]

SOCKET_BUFFER_BYTES = 4 << 20
RESOLVE_EVERY_S = 5.0  # while a name's peer has no link
CLOSE_WAIT_S = 1.0

T = TypeVar("T")

log = logging.getLogger(__name__)


def bind_udp(address: HostPort) -> socket.socket:
    """A socket that does not block. With no host it takes every address, of both families where it can."""
    host, port = address
    if not host:
        host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    family, kind, _, _, place = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    made = socket.socket(family, kind)
    try:
        if family == socket.AF_INET6:
            made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        made.bind(place)
    except OSError:
        made.close()
        raise
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        with contextlib.suppress(OSError):  # some systems refuse a size that others would cap
            made.setsockopt(socket.SOL_SOCKET, option, SOCKET_BUFFER_BYTES)
    made.setblocking(False)
    return made


async def resolve(place: HostPort, family: int) -> list[Address]:
    """Where a socket of `family` can reach `place`. Raises OSError."""
    found = await asyncio.get_running_loop().getaddrinfo(*place, type=socket.SOCK_DGRAM)
    return _usable([each[4] for each in found], family)


async def ask(
    asker: socket.socket,
    packet: bytes,
    addresses: list[Address],
    read: Callable[[bytes], T | None],
    tries: int,
) -> T | None:
    """Send `packet` ten times a second, until `read` makes something of an answer."""
    for _ in range(tries):
        for address in addresses:
            with contextlib.suppress(OSError):
                asker.sendto(packet, address)
        for _ in range(10):
            await asyncio.sleep(0.01)
            with contextlib.suppress(OSError):
                if (answer := read(asker.recv(2048))) is not None:
                    return answer
    return None


def _usable(addresses: Iterable[Address], family: int) -> list[Address]:
    if family == socket.AF_INET6:
        return [as_ipv6(each) for each in addresses]
    return [each for each in addresses if len(each) == 2]


class Links:
    """One socket and every link on it. Make it inside the running loop. Raises OSError if it cannot bind."""

    def __init__(
        self,
        identity: Identity,
        address: HostPort = ("", 0),
        quic: str | None = None,
        impairment: Impairment | None = None,
        max_reads: int = MAX_READS,
        *,
        is_node: bool = True,
    ) -> None:
        engine = pick_engine(quic)
        self.on_drained: Callable[[], None] = lambda: None
        # A state machine that shares this timer: polled before each flush, it returns its next deadline.
        self.companion: Callable[[int], int] = lambda now_ns: NEVER_NS
        self.socket = bind_udp(address)
        self._io = SocketIo(self.socket, max_reads)
        self.port: int = self.socket.getsockname()[1]
        is_plain = self._io.has_offload and impairment is None
        self.endpoint = Endpoint(
            identity,
            engine,
            impairment.apply(self._io.send) if impairment else self._io.send,
            Wide.of(self.socket) if is_plain and is_node and engine.takes_wide_packets else NARROW,
        )
        if is_plain:
            self.endpoint.transmit_burst = self._io.send_burst
        self.send = self.endpoint.send
        self._courtesy = None
        if is_node and is_loopback(self.socket.getsockname()):
            self._courtesy = Courtesy(lambda: 1 + self.endpoint.link_count, perf_counter_ns())
        self._lag_s = (impairment.lag_ms + impairment.jitter_ms) / 1000 if impairment else 0.0
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ns = 0
        self._resolvers: dict[bytes, asyncio.Task[None]] = {}
        self._is_closed = self._is_awake = False
        try:
            self._loop.add_reader(self.socket.fileno(), self._drain)
        except NotImplementedError:  # the default loop on Windows
            threading.Thread(target=self._watch, daemon=True).start()
        self.flush()

    @property
    def on_frame(self) -> Callable[[bytes, bytes], None]:
        return self.endpoint.on_frame

    @on_frame.setter
    def on_frame(self, callback: Callable[[bytes, bytes], None]) -> None:
        self.endpoint.on_frame = callback

    @property
    def admit(self) -> Callable[[bytes], bool]:
        return self.endpoint.admit

    @admit.setter
    def admit(self, callback: Callable[[bytes], bool]) -> None:
        self.endpoint.admit = callback

    def add_peer(self, key: bytes, places: Iterable[HostPort] = ()) -> None:
        """Admit `key`, and keep dialling it at `places`. Names are looked up in the background."""
        places = list(places)
        names = [place for place in places if not _is_numeric(place[0])]
        addresses = self.native(place for place in places if place not in names)
        self.endpoint.add_peer(key, addresses, perf_counter_ns())
        if resolver := self._resolvers.pop(key, None):
            resolver.cancel()
        if names:
            self._resolvers[key] = self._loop.create_task(self._keep_resolving(key, names, addresses))

    def native(self, places: Iterable[HostPort]) -> list[Address]:
        """Those numeric addresses that this socket can reach, in its own form."""
        found = [socket.getaddrinfo(*each, flags=socket.AI_NUMERICHOST)[0][4] for each in places]
        return _usable(found, self.socket.family)

    def path(self, peer: bytes) -> Path | None:
        return self.endpoint.path(peer, perf_counter_ns())

    def inject(self, packet: bytes, source: Address) -> None:
        """Take a packet that came by another way than the socket."""
        if not self._is_closed:
            self.endpoint.receive(packet, source, perf_counter_ns())
            self.wake()

    def wake(self) -> None:
        """Soon, act as if the socket had been drained. Many calls share one turn."""
        if not self._is_awake:
            self._is_awake = True
            self._loop.call_soon(self._on_wake)

    def flush(self) -> None:
        if self._is_closed:
            return
        now_ns = perf_counter_ns()
        due_ns = min(self.companion(now_ns), self.endpoint.flush(now_ns))
        if self._timer is None or due_ns < self._timer_ns:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_ns = due_ns
            # Loops count in milliseconds, and one that woke early would spin.
            self._timer = self._loop.call_later(max((due_ns - now_ns) / 1e9, 0.001), self._on_timer)

    async def close(self) -> None:
        if self._is_closed:
            return
        try:
            self.flush()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_WAIT_S):
                    while not self.endpoint.is_settled(perf_counter_ns()):
                        await asyncio.sleep(0.005)
            if self._lag_s:  # the goodbye must not overtake
                await asyncio.sleep(self._lag_s)
            self.endpoint.close()
            await asyncio.sleep(self._lag_s)
        finally:
            self.abort()

    def abort(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        for resolver in self._resolvers.values():
            resolver.cancel()
        if self._timer is not None:
            self._timer.cancel()
        with contextlib.suppress(NotImplementedError):
            self._loop.remove_reader(self.socket.fileno())
        self.socket.close()

    def _drain(self) -> None:
        if not self._is_closed:
            if self._courtesy:
                self._courtesy.wait_in_line(perf_counter_ns())
            self._io.drain(self.endpoint, perf_counter_ns())
            self.on_drained()
            self.flush()

    def _on_wake(self) -> None:
        self._is_awake = False
        self._drain()

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()

    def _watch(self) -> None:
        drained = threading.Event()

        def drain() -> None:
            try:
                self._drain()
            finally:
                drained.set()

        with contextlib.suppress(OSError, ValueError, RuntimeError):  # the socket or the loop has closed
            while not self._is_closed:
                if select.select([self.socket], [], [], 0.2)[0]:
                    drained.clear()
                    self._loop.call_soon_threadsafe(drain)
                    drained.wait()

    async def _keep_resolving(self, key: bytes, names: list[HostPort], numeric: list[Address]) -> None:
        known: dict[HostPort, list[Address]] = {}
        while True:
            for name in names if self.path(key) is None else ():
                try:
                    found = await resolve(name, self.socket.family)
                except (OSError, UnicodeError) as error:
                    if name not in known:
                        log.warning("cannot look up %s (%s); trying again", name[0], error)
                    known.setdefault(name, [])
                    continue
                if found != known.get(name):
                    known[name] = found
                    addresses = [address for each in known.values() for address in each]
                    self.endpoint.add_peer(key, numeric + addresses, perf_counter_ns())
            await asyncio.sleep(RESOLVE_EVERY_S)


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
