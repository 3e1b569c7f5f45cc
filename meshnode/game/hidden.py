"""Hidden simultaneous choices. Inputs can be seen early, so all commit first and only then reveal."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from meshnode.game.tick import Tick
from meshnode.trust.identity import tagged_hash

SALT_BYTES = 16
_COMMIT, _REVEAL = b"\0commit", b"\0reveal"


def _label(name: str) -> bytes:
    return tagged_hash("choice name", name.encode())[:8]


def _commitment(name: str, seat: int, opening: bytes) -> bytes:
    """The seat is hashed too, so that nobody can copy a rival's commitment and then its reveal."""
    return tagged_hash("choice", name.encode(), bytes([seat]), opening)


class Sealed:
    """One's own choice, kept outside the state. Send `commit` now, and `reveal` once all have committed."""

    def __init__(self, name: str, seat: int, choice: bytes) -> None:
        opening = secrets.token_bytes(SALT_BYTES) + choice
        self.commit = _COMMIT + _label(name) + _commitment(name, seat, opening)
        self.reveal = _REVEAL + _label(name) + opening


@dataclass
class Choices:
    """One round of choices, kept in the state. Messages are never predicted, so all of it is final."""

    name: str
    seats: list[int]
    commitments: dict[int, bytes] = field(default_factory=dict)
    revealed: dict[int, bytes] = field(default_factory=dict)

    @property
    def all_committed(self) -> bool:
        return all(seat in self.commitments for seat in self.seats)

    @property
    def all_revealed(self) -> bool:
        return all(seat in self.revealed for seat in self.seats)

    def update(self, tick: Tick) -> None:
        """Call in each step. A first commitment counts, a false reveal does not, and leavers forfeit."""
        commit, reveal = _COMMIT + _label(self.name), _REVEAL + _label(self.name)
        for message in tick.messages:
            seat, head, body = message.sender, message.data[: len(commit)], message.data[len(commit) :]
            if seat not in self.seats:
                continue
            if head == commit:
                self.commitments.setdefault(seat, body)
            elif head == reveal and self.commitments.get(seat) == _commitment(self.name, seat, body):
                self.revealed[seat] = body[SALT_BYTES:]
        self.forfeit(tick.left)

    def forfeit(self, seats: Iterable[int]) -> None:
        """Stop waiting for these seats, as when a time limit passes."""
        gone = set(seats).difference(self.revealed)
        self.seats = [seat for seat in self.seats if seat not in gone]
