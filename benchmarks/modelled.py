"""A model of a core for each node: real nodes and real QUIC in one process, on a virtual clock.

Each turn runs for real and keeps its node busy for the processor time that it took, including the
signature checks, a real socket call for each packet each way, and the JSON for the game.
"""

import gc
import socket
from heapq import heappop, heappush
from itertools import count
from time import thread_time_ns

import msgspec

from benchmarks.latency import MESSAGE_BYTES, MESSAGES_PER_SECOND
from meshnode.net.endpoint import Endpoint
from meshnode.net.quic import pick_engine
from meshnode.session.node import Node
from meshnode.sidecar.events import Renderer
from meshnode.testing.latency import Latencies
from meshnode.ticks.notices import Started
from meshnode.ticks.stream import Messages
from meshnode.trust.identity import Identity, recover
from meshnode.trust.terms import Settings, Terms

ONE_WAY_NS = 250_000
SETTLE_NS = 1_200_000_000
WARM_UP_NS = 100_000_000


class _Machine:
    def __init__(self, model, number, identity, terms, quic):
        self.address = ("127.0.0.1", number + 1)
        self.node = Node(terms, identity)
        self.packets, self.messages = [], []
        self.free_ns, self.turn_ns = 0, None
        self.has_started = False
        self._model, self._renderer = model, Renderer(raw_inputs=False)
        self.endpoint = Endpoint(identity, pick_engine(quic), self._transmit)
        self.endpoint.on_frame = lambda peer, frame: self.node.receive(peer, frame, self._now_ns())

    def wake(self, time_ns):
        time_ns = max(time_ns, self.free_ns)
        if self.turn_ns is None or time_ns < self.turn_ns:
            self.turn_ns = time_ns
            self._model.at(time_ns, self._turn)

    def arrive(self, packet, source):
        self.packets.append((packet, source))
        self.wake(self._model.now_ns)

    def _now_ns(self):
        return self._model.now_ns + thread_time_ns() - self._began_ns

    def _transmit(self, packet, address):
        self._model.pay_for_sockets(packet)
        receiver = self._model.machines[address[1] - 1]
        self._model.at(self._now_ns() + ONE_WAY_NS, receiver.arrive, packet, self.address)

    def meet(self, others):
        self._began_ns = thread_time_ns()
        for other in others:
            self.endpoint.add_peer(other.endpoint.key, [other.address], 0)
        self.wake(0)

    def _turn(self):
        if self.turn_ns != self._model.now_ns:
            return
        recover.cache_clear()  # or the nodes would share their checks
        node, self._began_ns = self.node, thread_time_ns()
        for packet, source in self.packets:
            self.endpoint.receive(packet, source, self._now_ns())
        if self.messages:
            node.send(self.messages)
        due_ns = node.poll(self._now_ns())
        for peer, frame in node.outgoing:
            self.endpoint.send(peer, frame)
        due_ns = min(due_ns, self.endpoint.flush(self._now_ns()))
        msgspec.json.Encoder().encode_lines(self._renderer.objects(node.events))
        self.free_ns, self.turn_ns = self._now_ns(), None
        for event in node.events:
            self.has_started |= isinstance(event, Started)
            for body in event.bodies() if isinstance(event, Messages) else ():
                self._model.note_final(int.from_bytes(body), self.free_ns)
        for done in (self.packets, self.messages, node.outgoing, node.events):
            done.clear()
        self.wake(due_ns)


class _Model:
    def __init__(self, players, quic, settings, udp):
        self.now_ns = 0
        self.latencies, self.timed, self.finals = Latencies(), range(0), 0
        self._agenda, self._serial, self._udp = [], count(), udp
        identities = [Identity() for _ in range(players)]
        terms = Terms(Settings(**settings), tuple(each.public for each in identities), players)
        self.machines = [_Machine(self, *each, terms, quic) for each in enumerate(identities)]
        for machine in self.machines:
            machine.meet(self.machines)

    def at(self, time_ns, action, *arguments):
        heappush(self._agenda, (time_ns, next(self._serial), action, arguments))

    def run_until(self, is_done):
        while not is_done():
            self.now_ns, _, action, arguments = heappop(self._agenda)
            action(*arguments)

    def pay_for_sockets(self, packet):
        self._udp.send(packet)
        self._udp.recv(2048)

    def send(self, machine):
        machine.messages.append(self.now_ns.to_bytes(MESSAGE_BYTES))
        machine.wake(self.now_ns)
        self.at(self.now_ns + 10**9 // MESSAGES_PER_SECOND, self.send, machine)

    def note_final(self, sent_ns, final_ns):
        if sent_ns in self.timed:
            self.latencies.add(final_ns - sent_ns)
        self.finals += sent_ns >= self.timed.stop


def modelled_latency(players, seconds, *, quic=None, **settings):
    """Send to final, with each node sending 60 messages a second."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.connect(udp.getsockname())
        model = _Model(players, quic, settings, udp)
        model.run_until(lambda: all(machine.has_started for machine in model.machines))
        start_ns = model.now_ns + SETTLE_NS
        for number, machine in enumerate(model.machines):
            model.at(start_ns + number * 10**9 // MESSAGES_PER_SECOND // players, model.send, machine)
        model.timed = range(start_ns + WARM_UP_NS, start_ns + WARM_UP_NS + int(seconds * 1e9))
        gc.disable()  # one collection of every node's objects would be charged to a single node
        try:
            model.run_until(lambda: model.finals > players**2)
        finally:
            gc.enable()
    return model.latencies
