"""Processor time, traffic, memory and collector pauses of real sidecars."""

import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import perf_counter

import psutil

from benchmarks.distance import Distance
from benchmarks.latency import SCHEMA, warmed_up
from meshnode.net.impairment import Impairment
from meshnode.testing import sidecars

# The sidecar, reporting each collection that takes more processor time than all before it.
WATCHING_THE_COLLECTOR = """
import gc, sys, time
from meshnode.cli import main
began = longest = is_playing = 0
def watch(phase, _):
    global began, longest, is_playing
    if phase == "start":
        is_playing = is_playing or gc.get_freeze_count()  # it walks every frozen object, so ask once
        began = time.thread_time()
    elif is_playing and time.thread_time() - began > longest:
        longest = time.thread_time() - began
        print("collected", 1000 * longest, file=sys.stderr)
gc.callbacks.append(watch)
main()
"""


@dataclass
class Usage:
    core_share: float  # of the mean node
    kbit_up: float
    resident_mb: list[float]  # of the largest node, after each tenth of the run
    longest_collection_ms: float


def _loopback_bytes():
    return sum(
        nic.bytes_sent for name, nic in psutil.net_io_counters(pernic=True).items() if name in ("lo", "lo0")
    )


async def usage(players, seconds, *, lag_ms=0, loss=0, tick_rate=60, options=()):
    """Traffic is all that the nodes send, with IP and UDP headers."""
    distance = Distance(Impairment(lag_ms, loss=loss)) if lag_ms or loss else None
    async with AsyncExitStack() as cleanup:
        nodes = await cleanup.enter_async_context(
            sidecars(players, start=False, schema=SCHEMA, tick_rate=tick_rate, options=options)
        )
        if distance:
            cleanup.enter_context(distance.between(nodes))
        for node in nodes:
            node.command = (sys.executable, "-c", WATCHING_THE_COLLECTOR)
            await node.start()
        playing = await warmed_up(nodes)
        processes = [psutil.Process(node.pid) for node in nodes]

        def totals():
            cpu_s = sum(sum(each.cpu_times()[:2]) for each in processes)
            return perf_counter(), cpu_s, distance.sent_bytes if distance else _loopback_bytes()

        before, resident_mb = totals(), []
        for _ in range(10):
            await playing.play(seconds / 10)
            resident_mb.append(max(each.memory_info().rss for each in processes) / 1e6)
        elapsed_s, cpu_s, sent_bytes = (now - then for now, then in zip(totals(), before, strict=True))
        lines = [line.split() for node in nodes for line in node.log.splitlines()]
    pauses_ms = [float(line[1]) for line in lines if line[:1] == [b"collected"]]
    node_s = elapsed_s * players
    return Usage(cpu_s / node_s, sent_bytes / 125 / node_s, resident_mb, max(pauses_ms, default=0))


async def first_line_s(options=()):
    """From launch to the first line, for a sidecar whose partner has not come."""
    async with sidecars(2, start=False, options=options) as nodes:
        began = perf_counter()
        await nodes[0].start()
        await nodes[0].until(lambda: nodes[0].events, "a line")
        return perf_counter() - began
