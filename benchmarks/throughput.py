"""128-byte messages final at every process, with all of them sending as fast as they are let."""

import asyncio
import gc
from pathlib import Path
from random import randrange
from tempfile import TemporaryDirectory
from time import perf_counter_ns

import meshnode
from benchmarks.latency import MESSAGE_BYTES, WARM_UP_S
from benchmarks.workers import run_workers
from meshnode.net import wide
from meshnode.session.driver import run_loop
from meshnode.testing.folder import write_session
from meshnode.testing.latency import Latencies

MESSAGES_PER_CALL = 256


async def _flood(session):
    while True:
        await session.send_many([perf_counter_ns().to_bytes(8).ljust(MESSAGE_BYTES)] * MESSAGES_PER_CALL)


async def _count(files, index, seconds, quic, read_all):
    latencies, count = Latencies(), 0
    async with meshnode.connect(files.session, key=files.keys[index], quic=quic) as session:
        gc.freeze()
        flooding = asyncio.create_task(_flood(session))
        from_ns = perf_counter_ns() + WARM_UP_S * 1e9
        began_ns = None
        async for batch in session.batches():
            now_ns = perf_counter_ns()
            if now_ns < from_ns:
                continue
            if began_ns is None:
                began_ns = now_ns
                continue
            count += sum(len(message.data) == MESSAGE_BYTES for message in batch) if read_all else len(batch)
            latencies.add(now_ns - int.from_bytes(batch[randrange(len(batch))].data[:8]))
            if now_ns - began_ns > seconds * 1e9:
                break
        await asyncio.sleep(0.3)  # so that the slowest is not measured against fewer senders
        flooding.cancel()
    return count * 1e9 / (now_ns - began_ns), latencies


def _node(index, barrier, files, seconds, quic, read_all, narrow):
    if narrow:
        wide.MAX_WIDE_BYTES = 0
    barrier.wait()
    return run_loop(_count(files, index, seconds, quic, read_all))


def throughput(players, seconds, *, quic=None, read_all=False, narrow=False, **settings):
    """Messages per second at the slowest node, and the delay of a random message of each batch.

    With `narrow`, packets are as small as between machines.
    """
    with TemporaryDirectory() as folder:
        files = write_session(Path(folder), players, **settings)
        rates, latencies = zip(
            *run_workers(_node, players, files, seconds, quic, read_all, narrow), strict=True
        )
    return min(rates), sum(latencies, Latencies())
