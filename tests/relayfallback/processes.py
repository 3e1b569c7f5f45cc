"""Real relays, hosts and joiners for tests."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp

from meshnode.relayfallback.url import RelayUrl
from meshnode.testing.folder import free_ports
from meshnode.testing.processes import SidecarProcess

# Long enough that a loaded machine drops nobody by accident.
PATIENT = ("--drop-timeout-ms", 30_000)
SLOW = ("--tick-rate", 10)  # which leaves the cores to other tests


class Party:
    """Every process of one test."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.url = None

    async def launch(self, *arguments, kind=SidecarProcess):
        self.processes.append(process := kind(*arguments))
        return await process.start()

    async def start_relay(self, *options, listen=None, **how):
        listen = listen or f"127.0.0.1:{free_ports(1)[0]}"
        self.relay = await self.launch(
            "relay", "--listen", listen, "--data", self.folder / "relay", *options, **how
        )
        await self.relay.until(lambda: self.relay.events, "the relay's URL")
        self.url = self.relay.events[0]["url"]
        return self.relay

    async def host(self, players, *options, **how):
        host = await self.launch("host", "--players", players, *self._relay(), *options, **how)
        self.code = (await host.first("lobby"))["code"]
        return host

    async def join(self, *options, **how):
        return await self.launch("join", self.code, *self._relay(), *options, **how)

    async def get(self, path):
        async with aiohttp.ClientSession() as session:
            response = await session.get(f"http://{RelayUrl.parse(self.url).place}{path}")
            return response.status, await response.text()

    def _relay(self):
        return ("--relay", self.url) if self.url else ()


@asynccontextmanager
async def party(folder):
    made = Party(folder)
    try:
        yield made
    finally:
        await asyncio.gather(*(process.kill() for process in made.processes))


async def play(nodes, ticks=5):
    """Every node sends a message and gets `ticks` more ticks, and all agree."""
    for node in nodes:
        await node.first("tick")
    tick = max(node.all("tick")[-1]["tick"] for node in nodes) + ticks
    counts = [len(node.all("message")) for node in nodes]
    players = [node for node in nodes if node.all("started")[0]["you"] is not None]
    for node in players:
        node.send("send", data="aGk=")
    for node in nodes:
        await node.first("message", index=max(counts) + len(players) - 1)
        await node.first("tick", tick=tick)
    assert len({node.all("tick")[tick]["hash"] for node in nodes}) == 1
    assert all(
        [each["tick"] for each in node.all("tick")[: tick + 1]] == list(range(tick + 1)) for node in nodes
    )


async def paths(node, expected):
    """Wait until the newest status gives these paths, by player."""

    def current():
        return {
            link["player"]: link["path"] for status in node.all("status")[-1:] for link in status["links"]
        }

    await node.until(lambda: current() == expected, f"the paths {expected}")


async def refusal(node):
    await node.until(lambda: node.exit_status is not None, "its refusal")  # `wait` allows for no start-up
    assert node.exit_status == 2
    return node.log.decode()
