"""What a link costs, with both ends in this process on loopback: small frames, and a stream in bulk.

python -m benchmarks.links
"""

import asyncio
import time

from meshnode.net.quic import ENGINES
from meshnode.net.udp import Links
from meshnode.session.driver import run_loop
from meshnode.trust.identity import Identity

SECONDS = 1.0


async def bounce(quic: str, frame_bytes: int, in_flight: int, *, wide: bool = False) -> tuple[float, float]:
    """Processor microseconds per frame sent and received, and megabytes a second."""
    a, b = (Links(Identity(), ("127.0.0.1", 0), quic, is_node=wide) for _ in range(2))
    a.add_peer(b.endpoint.key, [("127.0.0.1", b.port)])
    b.add_peer(a.endpoint.key)
    while not (a.path(b.endpoint.key) and b.path(a.endpoint.key)):
        await asyncio.sleep(0.01)
    returned = 0

    def again(peer: bytes, frame: bytes) -> None:
        nonlocal returned
        returned += 1
        a.send(peer, frame)

    a.on_frame, b.on_frame = again, b.send
    for _ in range(in_flight):
        a.send(b.endpoint.key, bytes(frame_bytes))
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    a.flush()
    await asyncio.sleep(SECONDS)
    cpu_s, wall_s = time.process_time() - cpu_s, time.perf_counter() - wall_s
    a.abort()
    b.abort()
    return cpu_s / (2 * returned) * 1e6, 2 * returned * frame_bytes / wall_s / 1e6


async def main() -> None:
    for quic in ENGINES:
        small_us, _ = await bounce(quic, 200, 1)
        bulk_us, rate = await bounce(quic, 32_000, 4)
        print(
            f"{quic:8} 200-byte frame {small_us:6.1f} us    32 kB frame {bulk_us:6.0f} us, {rate:4.0f} MB/s"
        )
    bulk_us, rate = await bounce("qh3", 32_000, 4, wide=True)
    print(f"{'qh3, wide packets':35}32 kB frame {bulk_us:6.0f} us, {rate:4.0f} MB/s")


if __name__ == "__main__":
    run_loop(main())
