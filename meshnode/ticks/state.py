"""Everything that the ledger remembers. An epoch's closing signs it, and the next epoch starts from it."""

import msgspec
from msgspec import Struct, field

from meshnode.trust.identity import tagged_hash


class SeatState(Struct, array_like=True):
    identity: bytes
    event_key: bytes
    next_item: int = 0
    awaited: bool = True
    strikes: int = 0  # recent misses
    newest_input: int = -1
    ready: bool = False
    banned: bool = False
    rtt_ms: int = 0
    draws: int = 0  # how many it has opened
    carried: list[bytes] = field(default_factory=list)  # late commands, oldest first
    claims: list[bytes] = field(default_factory=list)  # its newest snapshot claims


class LedgerState(Struct, array_like=True):
    beacon: bytes
    seats: dict[int, SeatState] = field(default_factory=dict)  # everyone who has played
    roster: tuple[int, ...] = ()
    announced: tuple[int, ...] = ()  # the roster as the game last heard of it
    position: int = 0  # records so far
    time_ns: int = 0

    next_tick: int = 0
    # Inputs of open ticks: tick -> seat -> (status, payload).
    inputs: dict[int, dict[int, tuple[int, bytes]]] = field(default_factory=dict)
    origin_ns: int | None = None  # when origin_tick is due; None while the tick clock stands
    origin_tick: int = 0
    patient_until_ns: int | None = None  # no tick counts as due earlier; None until the next round sets it
    paused: bool = False
    paused_by: int = 0  # or resumed by
    turns: tuple[int, ...] = ()  # the roster, shuffled for the current block of ticks

    draws: dict[str, tuple[int, int]] = field(default_factory=dict)  # open: id -> (sender, rounds to wait)
    drawn: bytes = b""  # a short hash of each id ever requested

    checksums: dict[int, dict[int, str]] = field(default_factory=dict)  # tick -> seat -> value
    desynced: tuple[int, ...] = ()
    snapshot_tick: int = -1
    snapshot: bytes = b""


encode_state = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(LedgerState).decode


def state_hash(encoded: bytes) -> bytes:
    return tagged_hash("state", encoded)
