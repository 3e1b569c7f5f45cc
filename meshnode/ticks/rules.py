"""What ticks need to know about input payloads. `meshnode.inputs` supplies it, with or without a schema."""

from typing import Protocol


class InputRules(Protocol):
    """Pure functions of bytes. Only `clean` takes a stranger's payload; the rest take clean ones."""

    def clean(self, payload: bytes) -> bytes:
        """The canonical form, with values clamped. Empty if the payload is refused. Never raises."""

    def held(self, payload: bytes) -> bytes:
        """What repeats while the game says nothing: controls less toggles. Empty if opaque."""

    def carried(self, payload: bytes) -> bytes:
        """What must never be lost: the commands, or the whole of an opaque payload."""

    def merge(self, carried: bytes, payload: bytes) -> bytes | None:
        """`payload` with earlier commands put before its own, or None if they cannot share a tick."""

    def overlay(self, earlier: bytes, later: bytes) -> bytes:
        """`later`, with `earlier`'s part for each local player that it does not mention."""

    def gather(self, earlier: bytes, later: bytes) -> bytes | None:
        """Two inputs given within one tick as one, with no tap or command lost. None as for `merge`."""
