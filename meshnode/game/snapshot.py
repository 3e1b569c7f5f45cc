"""A game's state as the bytes that a late joiner starts from."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from meshnode.game import state as states
from meshnode.game.errors import GameError
from meshnode.game.module import Game
from meshnode.trust.terms import MAX_PLAYERS


class _Snapshot(Struct):
    format: Literal[1]
    seats: Annotated[int, Meta(ge=1, le=MAX_PLAYERS)]
    state: Any


def write_snapshot(game: Game, state: Any, seats: int) -> bytes | None:
    """None if a joiner could not rebuild this very state. It then plays the match from tick 0."""
    try:
        data = msgspec.json.encode(_Snapshot(1, seats, states.export(state)))
        return data if states.checksum(read_snapshot(game, data)[0]) == states.checksum(state) else None
    except GameError:
        return None


def read_snapshot(game: Game, data: bytes) -> tuple[Any, int]:
    """The state, and the number of seats that it knows."""
    try:
        snapshot = msgspec.json.decode(data, type=_Snapshot)
    except (ValueError, RecursionError) as error:
        raise GameError(f"the snapshot is not a state of this game: {error}") from None
    return states.rebuild(snapshot.state, game.classes()), snapshot.seats
