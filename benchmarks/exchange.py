"""The unit of latency, E: every process signs a packet, sends it to all the others, and verifies theirs.

It is bare UDP with no QUIC, graph or game, so it prices this machine and not the product.
"""

import socket
import statistics
import sys
import time

from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair

from benchmarks.workers import run_workers
from meshnode.testing.folder import free_ports

LAP_EXCHANGES = 20
LAPS = 15


def _exchange(index, barrier, ports):
    pairs = [crypto_sign_seed_keypair(bytes([seat]) * 32) for seat in range(len(ports))]
    others = [("127.0.0.1", port) for port in ports if port != ports[index]]
    arrived = [0] * (LAPS * LAP_EXCHANGES)
    laps_ms = []
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", ports[index]))
        udp.settimeout(10)
        barrier.wait()
        for lap in range(LAPS):
            began = time.perf_counter()
            for step in range(lap * LAP_EXCHANGES, (lap + 1) * LAP_EXCHANGES):
                signed = crypto_sign(step.to_bytes(32), pairs[index][1]) + bytes([index])
                for address in others:
                    udp.sendto(signed, address)
                while arrived[step] < len(others):
                    packet = udp.recv(256)
                    arrived[int.from_bytes(crypto_sign_open(packet[:-1], pairs[packet[-1]][0]))] += 1
            laps_ms.append((time.perf_counter() - began) * 1000 / LAP_EXCHANGES)
    return statistics.median(laps_ms)


def exchange_ms(processes):
    return statistics.median(run_workers(_exchange, processes, free_ports(processes)))


if __name__ == "__main__":
    print(f"{exchange_ms(int(sys.argv[1])):.2f} ms")
