"""Endpoints on a virtual clock, joined by a wire that tests can spoil."""

import heapq
import itertools
import random

from meshnode.net.endpoint import Endpoint
from meshnode.net.quic import pick_engine
from meshnode.net.wide import NARROW
from meshnode.trust.identity import Identity

MS, S = 10**6, 10**9


class Host:
    def __init__(self, wire, address, engine, identity, wide):
        self.address, self.identity, self.key = address, identity, identity.public
        self.engine = pick_engine(engine)
        self.endpoint = Endpoint(
            identity, self.engine, lambda packet, to: wire.put(packet, self.address, to), wide
        )
        self.frames = []
        self.endpoint.on_frame = lambda peer, frame: self.frames.append(frame)
        self.due = 0


class Wire:
    def __init__(self, delay_ms=1.0, loss=0.0, jitter_ms=0.0, seed=0):
        self.now = 1000 * S
        self.delay_ms, self.loss, self.jitter_ms = delay_ms, loss, jitter_ms
        self.random = random.Random(seed)
        self.hosts = []
        self.passes = lambda packet, source, to: True
        self.log = []  # (packet, source, to)
        self._queue, self._order = [], itertools.count()

    def host(self, engine="qh3", identity=None, address=None, wide=NARROW):
        host = Host(
            self, address or (f"10.0.0.{next(self._order)}", 7400), engine, identity or Identity(), wide
        )
        self.hosts.append(host)
        return host

    def introduce(self, a, b):
        a.endpoint.add_peer(b.key, [b.address], self.now)
        b.endpoint.add_peer(a.key, [a.address], self.now)

    def linked(self, a, b):
        return bool(a.endpoint.path(b.key, self.now) and b.endpoint.path(a.key, self.now))

    def pair(self, engines):
        a, b = (self.host(engine) for engine in engines)
        self.introduce(a, b)
        self.run_until(lambda: self.linked(a, b))
        self.run(500 * MS)
        return a, b

    def put(self, packet, source, to):
        self.log.append((packet, source, to))
        if self.random.random() >= self.loss and self.passes(packet, source, to):
            delay = int((self.delay_ms + self.jitter_ms * self.random.random()) * MS)
            heapq.heappush(self._queue, (self.now + delay, next(self._order), packet, source, to))

    def run(self, span):
        end = self.now + span
        while True:
            for host in self.hosts:
                host.due = host.endpoint.flush(self.now)
            if self.now == end:
                return
            self.now = min(end, *(host.due for host in self.hosts), *(item[0] for item in self._queue[:1]))
            while self._queue and self._queue[0][0] <= self.now:
                _, _, packet, source, to = heapq.heappop(self._queue)
                for host in self.hosts:
                    if host.address == to:
                        host.endpoint.receive(packet, source, self.now)

    def run_until(self, condition, within=20 * S):
        start = self.now
        while not condition():
            assert self.now - start < within, "timed out"
            self.run(10 * MS)
        return self.now - start
