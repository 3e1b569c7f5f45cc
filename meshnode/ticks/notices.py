"""What a node tells its game beside the final stream. None of this is covered by the hash chain."""

from typing import Literal

from msgspec import Struct

from meshnode.ticks.stream import Final, Stream
from meshnode.trust.checkpoint import Charter, Checkpoint

MAX_SNAPSHOT_BYTES = 4 << 20


class Waiting(Struct):
    """The start barrier: these seats have not arrived. Sent when the list changes."""

    missing: tuple[int, ...]


class Started(Struct):
    """Comes once, before any final event. A joiner's backlog follows it."""

    charter: Charter
    you: int | None  # None for a spectator
    players: tuple[bytes, ...]  # identity keys by seat
    mode: Literal["mesh", "relay"]
    input_delay: int


class Seated(Struct):
    """A key that the terms did not name has taken an open seat."""

    player: int
    key: bytes


class Clock(Struct, gc=False):
    """The next tick that this node will send an input for, and how soon."""

    next_tick: int
    due_in_ns: int
    input_delay: int


class Provisional(Struct, gc=False):
    """An input on first receipt, one's own too. The final tick may still differ."""

    tick: int
    player: int
    status: int  # FRESH or REPEATED
    payload: bytes


class Seed(Struct, gc=False):
    tick: int
    seed: bytes


class Paused(Struct):
    """No tick from `tick` on closes until this comes again with `paused` false."""

    paused: bool
    tick: int
    player: int


class Desync(Struct):
    tick: int
    players: tuple[int, ...]


class Snapshot(Struct):
    """A joiner's starting state: the game's state after `tick`. The stream goes on from there."""

    tick: int
    data: bytes
    players: tuple[int, ...]


class LinkStatus(Struct):
    player: int
    path: str  # direct, punched, peer or relay
    rtt_ms: float | None


class Status(Struct):
    mode: Literal["mesh", "relay", "stalled"]
    missing: tuple[int, ...]
    links: tuple[LinkStatus, ...]


class Checkpointed(Struct):
    """A verified checkpoint. It comes in order, after the final events that it covers."""

    checkpoint: Checkpoint


class Problem(Struct):
    """Something that the user should fix. The node goes on."""

    message: str


class Ended(Struct):
    """The last event. Ticks after `last_tick`, if any were given, may not stand."""

    reason: str
    last_tick: int | None


def first_seeds(stream: Stream) -> list[Seed]:
    """The seeds of the coming second. After that, `seed_ahead` follows each tick."""
    first = stream.point.ticks
    return [Seed(tick, stream.seed(tick)) for tick in range(first, first + stream.tick_rate)]


def seed_ahead(stream: Stream) -> Seed:
    """The seed that the newest tick made known."""
    tick = stream.point.ticks - 1 + stream.tick_rate
    return Seed(tick, stream.seed(tick))


Notice = (
    Waiting
    | Started
    | Seated
    | Clock
    | Provisional
    | Seed
    | Paused
    | Desync
    | Snapshot
    | Status
    | Checkpointed
    | Problem
)
GameEvent = Final | Notice | Ended
