"""What the layer above needs from the network."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

MAX_FRAME_BYTES = 6 << 20
MAX_BACKLOG_BYTES = 16 << 20  # per link; frames past it are dropped


class Path(NamedTuple):
    name: Literal["direct", "punched", "relay"]
    rtt_ms: float


class Transport(Protocol):
    on_frame: Callable[[bytes, bytes], None]  # (identity key, frame)
    on_drained: Callable[[], None]  # once after each batch of frames; a flush follows

    def send(self, peer: bytes, frame: bytes) -> None:
        """Queue a frame. It is dropped, silently, with no link or with a full backlog."""

    def flush(self) -> None:
        """Put what is queued on the wire."""

    def path(self, peer: bytes) -> Path | None:
        """How the link to `peer` runs, or None if it is down."""

    async def close(self) -> None:
        """Send what is queued, if that is quick, and tell the peers."""

    def abort(self) -> None:
        """Stop at once and say nothing, as a crash would."""
