"""The two ends of the line between a game and its sidecar."""

from typing import Protocol


class Listener(Protocol):
    """What a channel tells the sidecar."""

    def feed(self, data: bytes) -> None:
        """Bytes from the game, cut anywhere."""

    def hang_up(self) -> None:
        """The game will say no more, so the node leaves."""


class Channel(Protocol):
    def write(self, lines: bytes) -> None:
        """Send whole lines to the game. Never blocks, and loses nothing while the game is there."""

    @property
    def is_behind(self) -> bool:
        """Whether the game has stopped reading, so that news which will be stale is best left out."""

    def set_reading(self, reading: bool) -> None:
        """Back-pressure on the game."""

    async def close(self) -> None:
        """Wait until the game has read everything, or is gone."""
