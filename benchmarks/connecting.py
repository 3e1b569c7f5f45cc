"""Real sidecars and a real relay: python -m benchmarks.connecting [chain] [nats]

chain   from a game's input being due to its having the final tick, on the signed chain over loopback
nats    from the last player's entering the lobby to everyone's start, behind Linux NATs. It needs root
"""

import asyncio
import base64
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, perf_counter_ns
from typing import Annotated

import typer

from meshnode.session.driver import run_loop
from meshnode.testing.latency import Latencies
from tests.relayfallback.namespaces import RELAY_HOST, Internet, inside, obstacle
from tests.relayfallback.processes import party

WARM_UP_TICKS = 60
# Players, bytes in an input, ticks a second. For more players see `benchmarks.relay --players`.
SIZES = [(4, 13, 60), (4, 130, 60), (4, 1300, 60), (16, 13, 20)]
ROUTERS = ["cone cone", "cone cone cone symmetric", "symmetric symmetric", "cone no-udp"]


async def chain_latency(folder, players, input_bytes, tick_rate, seconds):
    latencies = Latencies()

    def play(node, due_ns, event):
        if event["event"] == "clock":
            tick = event["next_tick"]
            due_ns[tick] = perf_counter_ns() + 1000 * event["due_in_us"]
            node.send("input", payload=base64.b64encode(tick.to_bytes(input_bytes)).decode())
        elif event["event"] == "tick" and event["tick"] >= WARM_UP_TICKS and event["tick"] in due_ns:
            latencies.add(perf_counter_ns() - due_ns.pop(event["tick"]))

    async with party(folder) as room:
        await room.start_relay()
        nodes = [await room.host(players, "--mode", "relay", "--tick-rate", tick_rate, "--input-delay", 0)]
        nodes += [await room.join() for _ in range(players - 1)]
        for node in nodes:
            await node.first("started")
            node.on_event = lambda event, node=node, due_ns={}: play(node, due_ns, event)
        await asyncio.sleep(WARM_UP_TICKS / tick_rate + seconds)
    return latencies


async def start_time(folder, kinds):
    """Seconds from the last `meshnode join` being launched, and from its being in the lobby."""
    with Internet() as internet:
        homes = [inside(internet.add_home(kind)) for kind in kinds]
        async with party(folder) as room:
            await room.start_relay(listen=f"{RELAY_HOST}:7400", kind=inside(internet.core))
            nodes = [await room.host(len(homes), kind=homes[0])]
            for home in homes[1:]:
                launched = perf_counter()
                nodes.append(await room.join(kind=home))
                await nodes[-1].first("lobby")
            entered = perf_counter()
            for node in nodes:
                mode = (await node.first("started"))["mode"]
            return mode, perf_counter() - launched, perf_counter() - entered


def measure(what, *arguments):
    with TemporaryDirectory() as folder:
        return run_loop(what(Path(folder), *arguments))


def main(
    groups: Annotated[list[str] | None, typer.Argument(help="chain, nats; by default both.")] = None,
    seconds: float = 4,
):
    if "chain" in (groups or ["chain"]):
        for players, input_bytes, tick_rate in SIZES:
            found = measure(chain_latency, players, input_bytes, tick_rate, seconds)
            print(
                f"input to final, {players} players, {input_bytes} bytes, {tick_rate} Hz: "
                f"median {found.percentile_ms(50):g} ms, p99 {found.percentile_ms(99):g} ms"
            )
    if "nats" in (groups or ["nats"]):
        if reason := obstacle():
            raise SystemExit(reason)
        for kinds in ROUTERS:
            mode, launched_s, entered_s = measure(start_time, kinds.split())
            print(f"{kinds}: {mode} after {entered_s:.2f} s, or {launched_s:.2f} s from launch (target: 3 s)")


if __name__ == "__main__":
    typer.run(main)
