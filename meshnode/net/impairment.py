"""A bad network on demand, for tests and demonstrations."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from meshnode.net.address import Address

Transmit = Callable[[bytes, Address], object]


@dataclass(frozen=True)
class Impairment:
    """What happens to each packet on its way out. Jitter adds from 0 to `jitter_ms`, and so reorders."""

    lag_ms: float = 0
    jitter_ms: float = 0
    loss: float = 0
    seed: int | None = None

    def apply(self, transmit: Transmit) -> Transmit:
        chance = random.Random(self.seed).random
        call_later = asyncio.get_running_loop().call_later
        held: dict[int, list[tuple[bytes, Address]]] = {}  # by the millisecond that they leave in

        def release(due_ms: int) -> None:
            for packet, address in held.pop(due_ms):
                transmit(packet, address)

        def impaired(packet: bytes, address: Address) -> None:
            if chance() < self.loss:
                return
            if not (self.lag_ms or self.jitter_ms):
                transmit(packet, address)
                return
            delay_ms = self.lag_ms + self.jitter_ms * chance()
            due_ms = int(1000 * perf_counter() + delay_ms)
            if due_ms not in held:
                held[due_ms] = []
                call_later(delay_ms / 1000, release, due_ms)
            held[due_ms].append((packet, address))

        return impaired
