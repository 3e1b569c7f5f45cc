"""How many 4-player 60 Hz signed-chain matches one relay core holds: python -m benchmarks.relay

A real relay process, with its store on disk, serves QUIC links to stand-in players in this process. They
send what a node sends, but sign it beforehand and check nothing, so that one core can play them all.
The added delay runs from a tick's last input being sent to a player having the signed tick. It includes
loopback, the write to the store, and this process's own queue.
"""

import asyncio
import contextlib
import gc
import os
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory
from time import perf_counter_ns
from timeit import timeit
from typing import Annotated

import msgspec
import psutil
import typer

from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.feed import EVERYTHING
from meshnode.relayfallback.chain.links import decode_extras, encode, sign_input
from meshnode.relayfallback.chain.senders import REDUNDANT_INPUTS
from meshnode.relayfallback.url import RelayUrl
from meshnode.session.driver import run_loop
from meshnode.session.ladder import Lobby
from meshnode.testing.processes import SidecarProcess
from meshnode.trust.checkpoint import founding_digest
from meshnode.trust.identity import Identity, recover
from meshnode.trust.terms import Genesis, Settings

TICK_RATE = 60
TICK_NS = 10**9 // TICK_RATE
START_S = 2  # the matches start one by one, so that their checkpoints do not all fall together
PAYLOAD = bytes(14)  # the flags, two buttons and an aim


@dataclass
class Table:
    """What the players of one match share."""

    last_sent_ns: dict[int, int] = field(default_factory=dict)
    delays_ms: list[float] = field(default_factory=list)
    missing: int = 0
    is_timed: bool = False


class StandIn:
    def __init__(self, identity, transport, relay_key, table, phase_ns):
        self.identity, self.transport, self.relay_key = identity, transport, relay_key
        self.table, self.phase_ns = table, phase_ns
        self.loop = asyncio.get_running_loop()
        self.genesis = self.loop.create_future()
        self.position, self.first_ns, self.packets = 0, None, []
        transport.on_frame = self.receive

    def send(self, frame):
        self.transport.send(self.relay_key, frame)
        self.transport.flush()

    async def prepare(self, ticks):
        while not self.genesis.done():
            self.send(encode(frames.Hello(False)))
            await asyncio.wait([self.genesis], timeout=0.2)
        session = self.genesis.result().session_id
        inputs = [sign_input(self.identity, session, tick, PAYLOAD) for tick in range(ticks)]
        for tick in range(ticks):
            self.packets.append(encode(frames.Inputs(inputs[max(0, tick - REDUNDANT_INPUTS) : tick + 1])))

    async def play(self, wait_s):
        await asyncio.sleep(wait_s)
        self.send(encode(frames.Hello(False, self.identity.sign(founding_digest(self.genesis.result())))))
        await asyncio.sleep(self.phase_ns / TICK_NS * frames.HEARTBEAT_NS / 1e9)
        while True:
            until = EVERYTHING if self.first_ns is None else self.position
            self.send(encode(frames.Sync(self.position, until, 0, 1, frames.PLAY)))
            await asyncio.sleep(frames.HEARTBEAT_NS / 1e9)

    def send_input(self, tick):
        self.table.last_sent_ns[tick] = perf_counter_ns()
        self.send(self.packets[tick])
        if tick + 1 < len(self.packets):
            self.schedule(tick + 1)

    def schedule(self, tick):
        self.loop.call_later(
            (self.first_ns + tick * TICK_NS - perf_counter_ns()) / 1e9, self.send_input, tick
        )

    def receive(self, _, frame):
        now_ns, reply = perf_counter_ns(), frames.decode_reply(frame)
        if isinstance(reply, frames.Welcome) and not self.genesis.done():
            self.genesis.set_result(msgspec.msgpack.decode(reply.genesis, type=Genesis))
        for link in reply.links if isinstance(reply, frames.Links) else ():
            extras = decode_extras(link.extras)
            self.position = max(self.position, extras.position + 1)
            if self.first_ns is None and extras.due_ns is not None:
                due_ns = now_ns + extras.due_ns - extras.time_ns
                self.first_ns = due_ns - due_ns % TICK_NS + self.phase_ns
                self.schedule(0)
            if extras.ask:
                self.send(
                    encode(frames.Vouch(extras.position, extras.ask, self.identity.sign(extras.ask.digest)))
                )
            if link.inputs is not None and self.table.is_timed:
                self.table.missing += link.inputs.count(b"")
                self.table.delays_ms.append((now_ns - self.table.last_sent_ns.get(link.number, 0)) / 1e6)


async def seat_players(url, table, phases_ns, stack):
    identities = [Identity() for _ in phases_ns]
    seats = tuple(identity.public.hex() for identity in identities)
    meet = wire.Meet(Settings(tick_rate=TICK_RATE), seats, len(seats), mode="relay", protocol=wire.PROTOCOL)
    lobbies = [Lobby(identity, meet, relay=url) for identity in identities]
    for lobby in lobbies:
        stack.callback(lobby.abort)
    await asyncio.gather(*(lobby.match() for lobby in lobbies))
    return [
        StandIn(identity, lobby, url.key, table, phase_ns)
        for identity, lobby, phase_ns in zip(identities, lobbies, phases_ns, strict=True)
    ]


async def measure(matches, size, seconds, spread_ms, data):
    """The tables, and the shares of a core that the relay, this process and a hypervisor took."""
    limits = ["lobbies_per_address", "new_lobbies_per_address_per_minute", "connections_per_address"]
    options = [word for name in limits for word in ("--limit", f"{name}=4096")]
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(dir=data))
        relay = await SidecarProcess("relay", "--listen", "127.0.0.1:0", "--data", folder, *options).start()
        stack.push_async_callback(relay.kill)
        await relay.until(lambda: relay.events, "the relay's URL")
        url, process = RelayUrl.parse(relay.events[0]["url"]), psutil.Process(relay.pid)
        if hasattr(process, "cpu_affinity"):
            process.cpu_affinity([0])
            psutil.Process().cpu_affinity(list(range(1, psutil.cpu_count())) or [0])

        tables, players = [Table() for _ in range(matches)], []
        for index, table in enumerate(tables):
            offsets_ns = (int(seat * spread_ms * 1e6 / (size - 1)) for seat in range(size))
            phases_ns = [index * TICK_NS // matches + offset_ns for offset_ns in offsets_ns]
            players += await seat_players(url, table, phases_ns, stack)
        for player in players:
            await player.prepare(round((START_S + seconds + 1) * TICK_RATE))
            await asyncio.sleep(0)
        gc.collect()
        gc.disable()
        stack.callback(gc.enable)
        starts_s = [START_S * (index // size) / matches for index in range(len(players))]
        playing = asyncio.gather(*map(StandIn.play, players, starts_s))
        await asyncio.sleep(START_S + 0.5)
        for table in tables:
            table.is_timed = True
        watched = [process, psutil.Process()]
        for each in watched:
            each.cpu_percent()
        psutil.cpu_times_percent()
        await asyncio.sleep(seconds)
        stolen = getattr(psutil.cpu_times_percent(), "steal", 0) / 100
        core_shares = [each.cpu_percent() / 100 for each in watched]
        playing.cancel()
        await asyncio.gather(playing, return_exceptions=True)
    return tables, *core_shares, stolen


def recovery_us():
    """The cost of one signature check, as the measure of how fast this machine is just now."""
    signature = Identity().sign(bytes(32))
    return 1e6 * timeit(lambda: recover(os.urandom(32), signature), number=1000) / 1000


def main(
    matches: Annotated[list[int] | None, typer.Argument(help="The counts to try.")] = None,
    players: Annotated[int, typer.Option(min=2, max=64, help="In each match.")] = 4,
    seconds: Annotated[float, typer.Option(min=1)] = 5,
    spread_ms: Annotated[float, typer.Option(help="From the first input of a tick to its last.")] = 9,
    data: Annotated[Path | None, typer.Option(help="A folder on the disk to store to.")] = None,
):
    held = 0
    for count in matches or (1, 10, 15, 20, 25):
        tables, relay_share, own_share, stolen = run_loop(measure(count, players, seconds, spread_ms, data))
        percentiles = quantiles([delay for table in tables for delay in table.delays_ms], n=100)
        ticks = sum(len(table.delays_ms) for table in tables) / players / count / seconds
        missing = sum(table.missing for table in tables) // players
        print(
            f"{count:3} matches: added delay median {percentiles[49]:.2f} ms, p99 {percentiles[98]:.2f} ms; "
            f"{ticks:.0f} Hz, {missing} inputs missed; "
            f"the relay used {relay_share:.0%} of a core, the players {own_share:.0%}, "
            f"and a hypervisor took {stolen:.1%}; "
            f"one signature check takes {recovery_us():.0f} us",
            flush=True,
        )
        if percentiles[98] < 5 and not missing and ticks > 0.98 * TICK_RATE:
            held = max(held, count)
    print(f"held with p99 under 5 ms: {held} (target: 20 of 4 players)")


if __name__ == "__main__":
    typer.run(main)
