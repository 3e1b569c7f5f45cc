"""Multiplayer games with no game server.

Names are imported on first use, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshnode.sidecar.connect import Session, SessionEnded, connect
    from meshnode.sidecar.play import Client, play

__all__ = ["Client", "Session", "SessionEnded", "connect", "play"]

_HOMES = {
    "connect": "sidecar.connect",
    "Session": "sidecar.connect",
    "SessionEnded": "sidecar.connect",
    "play": "sidecar.play",
    "Client": "sidecar.play",
}
_PACKAGES = ("game", "games", "inputs", "replay", "sim", "testing")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"meshnode.{name}")
    if name in _HOMES:
        return getattr(import_module(f"meshnode.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'meshnode' has no attribute {name!r}")
