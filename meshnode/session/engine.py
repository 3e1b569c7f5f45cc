"""What a driver needs from a match, whether the mesh or the relay's signed chain orders it."""

from collections.abc import Sequence
from typing import Protocol

from meshnode.ticks.notices import GameEvent


class Engine(Protocol):
    """A state machine with no I/O. The driver calls `receive` and the game's verbs, then `poll` once,
    then empties `outgoing` and `events`. Verbs work before the start too, and raise ValueError with a
    sentence for the user when they refuse.
    """

    outgoing: list[tuple[bytes, bytes]]  # (identity key, frame). Frames may be lost, doubled or reordered.
    events: list[GameEvent]
    is_in_step: bool  # frames are answered at once, so the game should have its say before the next `poll`

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> None:
        """Take a frame from a peer that has proved its identity key. Never raises."""

    def poll(self, now_ns: int) -> int:
        """Do what is due, and return when to be called again at the latest."""

    @property
    def has_room(self) -> bool:
        """Back-pressure. While false, `send` takes nothing, and a driver makes its game wait."""

    def input(self, payload: bytes, tick: int | None = None) -> None: ...

    def send(self, messages: Sequence[bytes]) -> int:
        """Queue as many of the first messages as there is room for, and return how many."""

    def draw(self, id: str) -> None: ...

    def set_input_delay(self, ticks: int | None) -> None:
        """None is automatic."""

    def checksum(self, tick: int, value: str) -> None: ...

    def snapshot(self, tick: int, data: bytes) -> None: ...

    def ready(self) -> None: ...

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def leave(self) -> None:
        """Everything queued goes out first. `Ended` follows within a few seconds, whatever peers do."""
