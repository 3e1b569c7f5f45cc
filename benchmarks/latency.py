"""Send to final and input to final, timed by a game on the far side of real sidecars' pipes."""

import asyncio
import base64
import math
import os
from itertools import chain
from time import perf_counter_ns

from meshnode.testing import sidecars
from meshnode.testing.latency import Latencies

MESSAGE_BYTES = 128
MESSAGES_PER_SECOND = 60
WARM_UP_S = 1.0
SHARE_PER_NICE_STEP = 1.25  # in Linux's scheduler
SCHEMA = '{"controls":[{"name":"buttons","type":"uint8"},{"name":"aim","type":"vec2"}]}'


async def started(nodes):
    """This process plays every node's game, so it gets as many shares of the processors as they would."""
    await asyncio.gather(*(node.first("started") for node in nodes))
    steps = round(math.log(len(nodes), SHARE_PER_NICE_STEP))
    for node in nodes:
        os.setpriority(os.PRIO_PROCESS, node.pid, os.nice(0) + steps)


async def message_latency(players, seconds, *, together=False, **session):
    """Each node sends 60 messages a second, spread evenly or all at once. Every delivery is timed."""
    sent_ns, arrivals = {}, [[] for _ in range(players)]
    async with sidecars(players, **session) as nodes:
        await started(nodes)
        began_ns = perf_counter_ns()
        for node, arrived in zip(nodes, arrivals, strict=True):
            node.on_event = _noting_messages(arrived)
        for number in range(round((seconds + WARM_UP_S) * MESSAGES_PER_SECOND) * players):
            periods = number // players if together else number / players
            wait_s = periods / MESSAGES_PER_SECOND - (perf_counter_ns() - began_ns) / 1e9
            if wait_s > 0.0005:
                await asyncio.sleep(wait_s)
            data = base64.b64encode(number.to_bytes(MESSAGE_BYTES)).decode()
            sent_ns[data] = perf_counter_ns()
            nodes[number % players].send("send", data=data)
        for node, arrived in zip(nodes, arrivals, strict=True):
            await node.until(lambda arrived=arrived: len(arrived) == len(sent_ns), "every message")
    orders = {tuple(data for data, _ in arrived) for arrived in arrivals}
    assert len(orders) == 1, "the nodes ordered the messages differently"
    latencies = Latencies()
    for data, final_ns in chain(*arrivals):
        if sent_ns[data] - began_ns > WARM_UP_S * 1e9:
            latencies.add(final_ns - sent_ns[data])
    return latencies


def _noting_messages(arrived):
    """The sums wait until the end, since they would take processor time from the nodes."""

    def take(event):
        if event["event"] == "message":
            arrived.append((event["data"], perf_counter_ns()))

    return take


class Players:
    """Gives every node a changing input on every tick, and times each tick from when its input went out."""

    def __init__(self, nodes):
        self.latencies = Latencies()
        self.inputs = self.missing = 0
        self.newest = [-1] * len(nodes)
        self._hashes = {}
        self.agreed = True
        for seat, node in enumerate(nodes):
            node.on_event = lambda event, seat=seat, node=node, due_ns={}: self._take(
                seat, node, due_ns, event
            )

    def _take(self, seat, node, due_ns, event):
        if event["event"] == "clock":
            tick = event["next_tick"]
            due_ns[tick] = perf_counter_ns() + 1000 * event["due_in_us"]
            node.send("input", controls={"buttons": tick // 7 % 256, "aim": [tick / 8, seat]})
        elif event["event"] == "tick":
            self.newest[seat] = tick = event["tick"]
            self.agreed &= self._hashes.setdefault(tick, event["hash"]) == event["hash"]
            self._hashes.pop(min(self.newest), None)
            if tick in due_ns:
                self.latencies.add(perf_counter_ns() - due_ns.pop(tick))
            self.inputs += len(event["inputs"])
            self.missing += sum(each["status"] == "missing" for each in event["inputs"])

    async def play(self, seconds):
        """Count afresh for this long. Returns the ticks per second at the slowest node."""
        self.latencies, self.inputs, self.missing = Latencies(), 0, 0
        first, began_ns = min(self.newest), perf_counter_ns()
        await asyncio.sleep(seconds)
        assert self.agreed, "the nodes' ticks differ"
        return (min(self.newest) - first) * 1e9 / (perf_counter_ns() - began_ns)


async def warmed_up(nodes):
    await started(nodes)
    playing = Players(nodes)
    await playing.play(WARM_UP_S)
    return playing


async def tick_latency(players, seconds, **session):
    """The latencies, the ticks per second, and the share of inputs on time."""
    async with sidecars(players, schema=SCHEMA, **session) as nodes:
        playing = await warmed_up(nodes)
        rate = await playing.play(seconds)
        return playing.latencies, rate, 1 - playing.missing / max(1, playing.inputs)
