"""Keys, ports and a session file for a match on loopback."""

import json
import random
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meshnode.session.keyfile import create_key

# Below the ports that systems hand out by themselves, so none is taken between our look and our use.
PORTS = range(10_000, 32_000)
_MAX_PORT_TRIES = 1000


@dataclass(frozen=True)
class SessionFolder:
    session: Path
    keys: list[Path]  # founders, then late players, then spectators
    ports: list[int]


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.SystemRandom().sample(PORTS, _MAX_PORT_TRIES):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise OSError(f"found no {count} free UDP ports on loopback")


def write_session(
    folder: Path,
    players: int,
    *,
    late_players: int = 0,
    spectators: int = 0,
    schema: str = "",
    **settings: Any,
) -> SessionFolder:
    """`schema` is JSON text, and `settings` are those of a session file."""
    if schema:
        (folder / "inputs.json").write_text(schema, encoding="utf-8")
        settings["schema"] = "inputs.json"
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    ports = free_ports(players + late_players + spectators)
    keys = [folder / f"{index}.key" for index in range(len(ports))]
    for index, (key, port) in enumerate(zip(keys, ports, strict=True)):
        section = "players" if index < players + late_players else "spectators"
        lines += [
            "",
            f"[[{section}]]",
            f'key = "{create_key(key).public.hex()}"',
            f'address = "127.0.0.1:{port}"',
        ]
        if players <= index < players + late_players:
            lines.append("joins_late = true")
    session = folder / "session.toml"
    session.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return SessionFolder(session, keys, ports)
