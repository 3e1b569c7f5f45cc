"""Each target takes `Dice`, and raises if the product misbehaves."""

from random import Random

from tests.fuzz import chain, hello, lines, lobby, mesh, replays, tlv

# With how many bytes it uses at most, and how many seeds the test suite tries.
TARGETS = {
    "events": (mesh.events, 2048, 8),
    "gossip": (mesh.gossip, 4096, 8),
    "lobby": (lobby.lobby, 512, 80),
    "hello": (hello.hello, 256, 30),
    "tlv": (tlv.tlv, 160, 1000),
    "chain": (chain.chain, 1024, 12),
    "replays": (replays.replays, 96, 500),
    "lines": (lines.lines, 384, 80),
}


def seeded(name, seed):
    return Random(f"{name} {seed}").randbytes(TARGETS[name][1])
