"""What the survivors of a crash notice, and how soon a restarted player is back."""

import asyncio
from itertools import pairwise
from time import perf_counter

from meshnode.testing import sidecars

SETTLE_TICKS = 30


async def _settled(nodes):
    await asyncio.gather(*(node.first("tick", tick=SETTLE_TICKS) for node in nodes))


async def longest_gap_ms(players, *, leave=False, options=()):
    """The longest wait between ticks at one survivor, from a kill or a leave until the player is gone."""
    async with sidecars(players, options=options) as nodes:
        await _settled(nodes)
        survivor, times = nodes[0], []

        def take(event):
            survivor.events.append(event)
            if event["event"] == "tick":
                times.append(perf_counter())

        survivor.on_event = take
        await survivor.until(lambda: times, "a tick")
        await (nodes[-1].close() if leave else nodes[-1].kill())
        gone = await survivor.first("tick", left=[players - 1])
        await survivor.first("tick", tick=gone["tick"] + SETTLE_TICKS)
    return 1000 * max(later - earlier for earlier, later in pairwise(times))


async def return_s(players, *, options=()):
    """From the launch of a killed player's new process to the first new tick that has its input."""
    async with sidecars(players, options=options) as nodes:
        await _settled(nodes)
        await nodes[-1].kill()
        began = perf_counter()
        await nodes[-1].start()
        nodes[-1].send("input", payload=b"back")
        await nodes[-1].first("tick", lambda tick: any(each["payload"] for each in tick["inputs"]))
        return perf_counter() - began
