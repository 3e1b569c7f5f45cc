"""The lobby protocol: JSON objects, the same on a QUIC link and on a browser's WebSocket.

A frame's first byte says what it is. CONTROL opens one of these objects, CARRY a packet for another member,
and anything else belongs to the match, which therefore needs no wrapping.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import MAX_PLAYERS, Settings

PROTOCOL = 1
CONTROL = ord("{")
CARRY = 0xFF

MAX_CONTROL_BYTES = 96 << 10
MAX_SAY_BYTES = 4096
MAX_ADDRESSES = 8
MAX_NAME = 64
MAX_SPECTATORS = 64
MAX_MEMBERS = MAX_PLAYERS + MAX_SPECTATORS

Mode = Literal["auto", "mesh", "relay"]
Key = Annotated[str, Meta(pattern=r"^[0-9a-f]{66}\Z")]
Keys = Annotated[tuple[Key, ...], Meta(max_length=MAX_MEMBERS)]
Place = tuple[Annotated[str, Meta(max_length=45)], Annotated[int, Meta(ge=1, le=65535)]]
Places = Annotated[tuple[Place, ...], Meta(max_length=MAX_ADDRESSES)]
Name = Annotated[str, Meta(max_length=MAX_NAME)]
Metadata = Annotated[
    dict[Annotated[str, Meta(max_length=32)], Annotated[str, Meta(max_length=128)]], Meta(max_length=8)
]


class _Op(Struct, tag_field="op", tag=str.lower, omit_defaults=True):
    pass


class Enter(_Op, kw_only=True):
    protocol: int
    name: Name = ""
    meta: Metadata = {}


class Host(Enter):
    settings: Settings
    players: Annotated[int, Meta(ge=1, le=MAX_PLAYERS)]
    max_players: Annotated[int, Meta(ge=0, le=MAX_PLAYERS)] = 0  # with late joiners; 0 for the default
    mode: Mode = "auto"


class Join(Enter):
    code: Annotated[str, Meta(max_length=64)]
    spectate: bool = False
    build: Annotated[str, Meta(max_length=1024)] = ""
    schema: str | None = None  # None takes the host's
    tick_rate: int | None = None


class Meet(Enter):
    """A session file. Those who send the same one share a room."""

    settings: Settings
    seats: Annotated[tuple[Key, ...], Meta(min_length=1, max_length=MAX_PLAYERS)]
    founders: Annotated[int, Meta(ge=1, le=MAX_PLAYERS)]
    spectators: Annotated[tuple[Key, ...], Meta(max_length=MAX_SPECTATORS)] = ()
    mode: Mode = "auto"


class Reach(_Op):
    """Where a node listens, whom it reaches peer to peer, and whom it has tried in vain."""

    addresses: Places = ()
    linked: Keys = ()
    failed: Keys = ()


class Start(_Op):
    pass


class Lock(_Op):
    pass


class Kick(_Op):
    player: int


class Say(_Op):
    data: Annotated[bytes, Meta(max_length=MAX_SAY_BYTES)]


class Leave(_Op):
    pass


class Login(_Op):
    """A browser's answer to the challenge."""

    key: Key
    signature: str


Op = Host | Join | Meet | Reach | Start | Lock | Kick | Say | Leave


class _Event(Struct, tag_field="event", tag=str.lower):
    pass


class Person(Struct):
    key: Key
    name: str
    meta: dict[str, str]


class Lobby(_Event):
    code: str
    players: list[Person]
    spectators: list[Person]
    host: Key | None
    size: int  # it starts when so many have come
    locked: bool
    mode: Mode


class LobbyMessage(_Event, tag="lobby_message"):
    sender: int | None = msgspec.field(name="from")  # None for a spectator
    key: Key = ""
    data: bytes = b""


class Entry(Struct):
    key: Key
    addresses: Places
    public: Place | None  # as the relay sees it


class Book(_Event):
    """Whom to link to. It reaches both ends of a pair at once, which times their punch."""

    peers: Annotated[list[Entry], Meta(max_length=MAX_MEMBERS)]
    carried: Keys  # those that nothing but the relay reaches


class Match(_Event):
    mode: Literal["mesh", "relay"]
    terms: bytes  # msgpack


class Refused(_Event):
    reason: str


class Error(_Event):
    message: str


Event = Lobby | LobbyMessage | Book | Match | Refused | Error

encode = msgspec.json.Encoder().encode
decode_event = msgspec.json.Decoder(Event).decode
_decode_op = msgspec.json.Decoder(Op).decode


class _Versioned(Struct):
    protocol: int = PROTOCOL


def decode_op(frame: bytes) -> Op:
    """Raises ValueError with a sentence for the sender."""
    if len(frame) > MAX_CONTROL_BYTES:
        raise ValueError(f"a lobby message is over the limit of {MAX_CONTROL_BYTES} bytes")
    try:
        if (theirs := msgspec.json.decode(frame, type=_Versioned).protocol) != PROTOCOL:
            raise ValueError(f"another protocol: yours is version {theirs}, and the lobby's is {PROTOCOL}")
        op: Op = _decode_op(frame)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"the lobby cannot take that: {error!s:.200}") from None
    return op


def login_digest(relay_key: bytes, nonce: bytes) -> bytes:
    return tagged_hash("relay-login", relay_key, nonce)
