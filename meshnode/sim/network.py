"""A virtual network and clock for anything that has `receive`, `poll` and `outgoing`.

Frames travel as QUIC carries them. One that fits a packet may be lost, doubled or overtaken. A larger
one is a stream: it arrives whole and in order, and each loss costs it a round trip.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random
from typing import Any, Protocol

from meshnode.units import MS_NS

DATAGRAM_BYTES = 1150
HEADER_BYTES = 28 + 32  # IPv4 and UDP; QUIC's header, tag and frame
MAX_QUEUE_NS = 250 * MS_NS  # a capped link drops datagrams that would wait longer
MAX_BACKLOG_BYTES = 16 << 20
MAX_INBOX = 256  # frames that a frozen process's socket holds
TURN_NS = 20_000  # no process takes two turns at one instant


class Endpoint(Protocol):
    outgoing: list[tuple[bytes, bytes]]

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> object: ...

    def poll(self, now_ns: int) -> int: ...


@dataclass(frozen=True)
class Link:
    """One direction of a link."""

    delay_ms: float = 0.1
    jitter_ms: float = 0.0  # up to this much more, evenly spread
    loss: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0  # the share of packets that are held up for as long again, or 10 ms
    kbit_per_s: float | None = None

    def __post_init__(self) -> None:
        for name in ("loss", "duplication", "reordering"):
            if not 0 <= (share := getattr(self, name)) <= 1:
                raise ValueError(f"{name} is a share from 0 to 1, not {share}")
        for name in ("delay_ms", "jitter_ms"):
            if not 0 <= (time_ms := getattr(self, name)) < inf:
                raise ValueError(f"{name} must be 0 or more, not {time_ms}")
        if self.kbit_per_s is not None and not self.kbit_per_s > 0:
            raise ValueError(f"kbit_per_s must be over 0, or None for no cap, not {self.kbit_per_s}")


class Host:
    """One process. Its clock has its own offset and drift."""

    def __init__(self, key: bytes, endpoint: Endpoint, after_turn: Callable[[], object] | None) -> None:
        self.key = key
        self.endpoint = endpoint
        self.after_turn = after_turn
        self.offset_ns = 0
        self.drift_ppm = 0
        self.frozen_until_ns = 0
        self.sent_bytes = 0  # headers included
        self.is_alive = True
        self.inbox: deque[tuple[bytes, bytes]] = deque()
        self.turn_ns: int | None = None

    def local_ns(self, now_ns: int) -> int:
        return now_ns + now_ns * self.drift_ppm // 1_000_000 + self.offset_ns


class Network:
    def __init__(self, seed: int, link: Link) -> None:
        self.now_ns = 0
        self.default_link = link
        self.datagram_bytes = DATAGRAM_BYTES
        self.links: dict[tuple[bytes, bytes], Link] = {}
        self.cut: set[tuple[bytes, bytes]] = set()  # (from, to)
        self.hosts: dict[bytes, list[Host]] = {}  # more than one under a key are twins
        # An adversary's extra delay in nanoseconds for (sender, receiver, frame), or None to drop it.
        self.scheduler: Callable[[Host, Host, bytes], int | None] | None = None
        self._random = Random(seed)
        self._agenda: list[tuple[int, int, Callable[..., object], tuple[Any, ...]]] = []
        self._serial = count()
        self._free_ns: dict[tuple[bytes, bytes], int] = {}
        self._stream_ns: dict[tuple[bytes, bytes], int] = {}

    def add(self, key: bytes, endpoint: Endpoint, after_turn: Callable[[], object] | None = None) -> Host:
        host = Host(key, endpoint, after_turn)
        self.hosts.setdefault(key, []).append(host)
        self.wake(host)
        return host

    def remove(self, host: Host) -> None:
        """Kill a process. What it has sent is still on its way."""
        if host.is_alive:
            host.is_alive = False
            self.hosts[host.key].remove(host)

    def partition(self, sides: Iterable[Collection[bytes]]) -> None:
        """Cut every link between different sides."""
        listed = list(sides)
        self.cut.update(
            (a, b) for one in listed for other in listed if one is not other for a in one for b in other
        )

    def at(self, time_ns: int, action: Callable[..., object], *arguments: Any) -> None:
        heappush(self._agenda, (max(time_ns, self.now_ns), next(self._serial), action, arguments))

    def wake(self, host: Host, time_ns: int = 0) -> None:
        time_ns = max(time_ns, self.now_ns + TURN_NS, host.frozen_until_ns)
        if host.turn_ns is None or time_ns < host.turn_ns:
            host.turn_ns = time_ns
            heappush(self._agenda, (time_ns, next(self._serial), self._turn, (host,)))

    def run(self, until_ns: int, done: Callable[[], object] | None = None) -> bool:
        """Run until `done`, which is asked every simulated millisecond. False if the time ran out first."""
        agenda, ask_ns = self._agenda, self.now_ns
        while agenda and agenda[0][0] <= until_ns:
            if done is not None and agenda[0][0] > ask_ns:
                if done():
                    return True
                ask_ns = agenda[0][0] + MS_NS
            self.now_ns, _, action, arguments = heappop(agenda)
            action(*arguments)
        self.now_ns = until_ns
        return done is not None and bool(done())

    def send(self, sender: Host, to: bytes, frame: bytes) -> None:
        pair, random = (sender.key, to), self._random.random
        link = self.links.get(pair, self.default_link)
        if pair in self.cut or not self.hosts.get(to):
            return
        packets = -(-len(frame) // self.datagram_bytes)
        size = len(frame) + packets * HEADER_BYTES
        leaves_ns = self.now_ns
        if link.kbit_per_s:
            leaves_ns = max(leaves_ns, self._free_ns.get(pair, 0))
            limit_ns = MAX_QUEUE_NS if packets == 1 else MAX_BACKLOG_BYTES * 8 * MS_NS / link.kbit_per_s
            if leaves_ns - self.now_ns > limit_ns:
                return
            leaves_ns = self._free_ns[pair] = leaves_ns + int(size * 8 * MS_NS / link.kbit_per_s)
        sender.sent_bytes += size
        delay_ms = link.delay_ms + link.jitter_ms * random()
        if packets > 1:
            if random() > (1 - link.loss) ** packets:
                delay_ms += 2 * link.delay_ms + 10
            leaves_ns = max(leaves_ns + int(delay_ms * MS_NS), self._stream_ns.get(pair, 0))
            self._stream_ns[pair] = leaves_ns
            self._carry(sender, to, frame, leaves_ns)
            return
        if link.loss and random() < link.loss:
            return
        if link.reordering and random() < link.reordering:
            delay_ms += max(delay_ms, 10)
        self._carry(sender, to, frame, leaves_ns + int(delay_ms * MS_NS))
        if link.duplication and random() < link.duplication:
            self._carry(sender, to, frame, leaves_ns + int(delay_ms * (1 + random()) * MS_NS))

    def _carry(self, sender: Host, to: bytes, frame: bytes, arrives_ns: int) -> None:
        for receiver in self.hosts[to]:
            extra_ns = self.scheduler(sender, receiver, frame) if self.scheduler else 0
            if extra_ns is not None:
                entry = (
                    arrives_ns + extra_ns,
                    next(self._serial),
                    self._arrive,
                    (receiver, sender.key, frame),
                )
                heappush(self._agenda, entry)

    def _arrive(self, host: Host, sender: bytes, frame: bytes) -> None:
        if host.is_alive and (len(host.inbox) < MAX_INBOX or self.now_ns >= host.frozen_until_ns):
            host.inbox.append((sender, frame))
            self.wake(host)

    def _turn(self, host: Host) -> None:
        if host.turn_ns != self.now_ns or not host.is_alive:
            return
        host.turn_ns = None
        if self.now_ns < host.frozen_until_ns:
            self.wake(host)
            return
        endpoint, local_ns = host.endpoint, host.local_ns(self.now_ns)
        while host.inbox:
            endpoint.receive(*host.inbox.popleft(), local_ns)
        sleep_ns = endpoint.poll(local_ns) - local_ns
        for to, frame in endpoint.outgoing:
            self.send(host, to, frame)
        endpoint.outgoing.clear()
        self.wake(host, self.now_ns + sleep_ns * 1_000_000 // (1_000_000 + host.drift_ppm) + 2)
        if host.after_turn:
            host.after_turn()
