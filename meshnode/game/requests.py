"""What the planner asks of a game, to be obeyed in order. A state is named by the last tick stepped."""

from msgspec import Struct

from meshnode.game.tick import Tick


class Request(Struct, tag_field="do", tag=str.lower, gc=False):
    pass


class Save(Request):
    """Copy the state into a slot. Slots are small numbers, used again and again."""

    slot: int
    tick: int


class Load(Request):
    """Make a copy of the slot the state."""

    slot: int
    tick: int


class Advance(Request):
    tick: Tick


class Checksum(Request):
    """The slot holds a final state: report its hash."""

    slot: int
    tick: int
    seats: int  # how many seats that state has known


class Restore(Request):
    """A late joiner starts from this snapshot, which another player's game wrote."""

    tick: int
    data: bytes
