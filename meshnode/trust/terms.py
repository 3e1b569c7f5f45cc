"""What players agree on before a match, and the roster that it starts with."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from meshnode.trust.identity import KEY_BYTES, tagged_hash

MAX_PLAYERS = 64
MAX_INPUT_DELAY_TICKS = 120

Seat = Annotated[int, Meta(ge=0, lt=MAX_PLAYERS)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
PublicKey = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]


def supermajority(members: int) -> int:
    return 2 * members // 3 + 1


def max_faulty(members: int) -> int:
    return (members - 1) // 3


class Settings(Struct, frozen=True, omit_defaults=True):
    name: str = ""
    tick_rate: Annotated[int, Meta(ge=0, le=240)] = 60
    schema: str = ""  # canonical JSON; empty when inputs are opaque bytes
    build: str = ""
    input_delay: Annotated[int, Meta(ge=0, le=MAX_INPUT_DELAY_TICKS)] | Literal["auto"] = "auto"
    late: Literal["lapse", "wait"] = "lapse"
    wait_for_ready: bool = False
    drop_timeout_ms: Annotated[int, Meta(ge=500, le=600_000)] = 3_000
    stall_timeout_ms: Annotated[int, Meta(ge=1_000, le=1_800_000)] = 60_000
    # How much of a player's messages may await finality. More gives throughput and costs latency.
    window_kib: Annotated[int, Meta(ge=16, le=4096)] = 192
    # An epoch's graph is dropped after this many final events per member, which bounds memory.
    epoch_events: Annotated[int, Meta(ge=8, le=8192)] = 1024
    # Seats for keys that are not known at the start, as in a lobby that stays open.
    open_seats: Annotated[int, Meta(ge=0, le=MAX_PLAYERS)] = 0
    relay_key: bytes = b""  # countersigns handovers; empty without a relay


class Terms(Struct, frozen=True, array_like=True):
    """The settings and the seated keys. The first `founders` seats start the match; the rest join late."""

    settings: Settings
    seats: Annotated[tuple[PublicKey, ...], Meta(min_length=1, max_length=MAX_PLAYERS)]
    founders: Annotated[int, Meta(ge=1, le=MAX_PLAYERS)]

    @property
    def max_seats(self) -> int:
        return min(len(self.seats) + self.settings.open_seats, MAX_PLAYERS)


class Member(Struct, frozen=True, array_like=True):
    seat: Seat
    identity: PublicKey
    event_key: Annotated[bytes, Meta(max_length=32)]  # names one process; empty on the signed chain


Roster = tuple[Member, ...]  # by ascending seat


def roster_hash(roster: Roster) -> bytes:
    return tagged_hash("roster", msgspec.msgpack.encode(roster))


class Genesis(Struct, frozen=True, array_like=True):
    """One match. Fresh event keys (or the signed chain's nonce) set it apart from every other."""

    terms: Terms
    event_keys: tuple[bytes, ...]  # one per founder
    nonce: bytes = b""

    @property
    def session_id(self) -> bytes:
        return tagged_hash("session", msgspec.msgpack.encode(self))

    @property
    def roster(self) -> Roster:
        keys = zip(self.terms.seats[: self.terms.founders], self.event_keys, strict=False)
        return tuple(Member(seat, identity, event_key) for seat, (identity, event_key) in enumerate(keys))
