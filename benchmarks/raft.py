"""The baseline: the same messages through PySyncObj, a Raft library that signs and encrypts nothing."""

import logging
from time import perf_counter, perf_counter_ns

from pysyncobj import SyncObj, SyncObjConf, replicated

from benchmarks.latency import MESSAGE_BYTES, MESSAGES_PER_SECOND, WARM_UP_S
from benchmarks.workers import run_workers
from meshnode.testing.folder import free_ports
from meshnode.testing.latency import Latencies

IN_FLIGHT = 256  # per node
POLL_S = 0.005  # with the settings below, the fastest of those tried


class _Log(SyncObj):
    def __init__(self, own, others, batched):
        settings = SyncObjConf(
            autoTick=False,
            appendEntriesUseBatch=batched,
            appendEntriesPeriod=POLL_S,
            raftMinTimeout=1.0,  # or a busy leader is voted out
            raftMaxTimeout=2.0,
            connectionRetryTime=0.2,
            logCompactionMinEntries=10**9,
        )
        super().__init__(own, others, settings)
        self.count = 0
        self.latencies = Latencies()

    @replicated
    def add(self, data):
        self.count += 1
        if self.count % 16 == 0:
            self.latencies.add(perf_counter_ns() - int.from_bytes(data[:8]))


def _node(index, barrier, ports, seconds, flood):
    addresses = [f"127.0.0.1:{port}" for port in ports]
    logging.disable()  # it reports each resent entry as an error
    barrier.wait()
    log = _Log(addresses.pop(index), addresses, batched=flood)
    give_up = perf_counter() + 30
    while not log.isReady() and perf_counter() < give_up:
        log.doTick(POLL_S)
    sent, settled, counting = 0, [], False
    began = perf_counter()
    while (elapsed := perf_counter() - began) < WARM_UP_S + seconds:
        if not counting and elapsed > WARM_UP_S:
            counting, log.count, log.latencies = True, 0, Latencies()
        while sent - len(settled) < IN_FLIGHT and (flood or sent < elapsed * MESSAGES_PER_SECOND):
            log.add(perf_counter_ns().to_bytes(8).ljust(MESSAGE_BYTES), callback=lambda *_: settled.append(0))
            sent += 1
        log.doTick(POLL_S)
    outcome = log.count / seconds, log.latencies
    while perf_counter() - began < WARM_UP_S + seconds + 0.5:
        log.doTick(POLL_S)
    log.destroy()
    return outcome


def raft(processes, seconds, *, flood):
    """Messages per second at the slowest node, and their delays. Without `flood`, each sends 60 a second."""
    rates, latencies = zip(*run_workers(_node, processes, free_ports(processes), seconds, flood), strict=True)
    return min(rates), sum(latencies, Latencies())
