"""A bad network on demand, for tests and demonstrations."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass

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

        def impaired(packet: bytes, address: Address) -> None:
            if chance() < self.loss:
                return
            if self.lag_ms or self.jitter_ms:
                call_later((self.lag_ms + self.jitter_ms * chance()) / 1000, transmit, packet, address)
            else:
                transmit(packet, address)

        return impaired
