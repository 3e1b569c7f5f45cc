"""Multiplayer games with no game server."""
