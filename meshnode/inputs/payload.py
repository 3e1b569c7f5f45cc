"""The frame of a payload: entries of index, length and value, in one part per local player.

An entry with the index SEPARATOR opens the part of the local player that its one byte names.
A payload for local player 0 alone has no separator.
"""

from msgspec import Struct

from meshnode.inputs.errors import InputError

SEPARATOR = 255
MAX_VALUE_BYTES = 255
MAX_LOCAL_PLAYERS = 4
MAX_CONTROLS_BYTES = 1000  # of one local player, with every control at its longest
MAX_CARRIED_BYTES = 4096  # one tick's commands, or an opaque payload
MAX_PAYLOAD_BYTES = 8192  # follows from the three limits above


class Part(Struct, gc=False):
    """One local player's entries, as index and value."""

    controls: dict[int, bytes] = {}
    commands: list[tuple[int, bytes]] = []


Parts = dict[int, Part]


def entries(payload: bytes) -> list[tuple[int, bytes]]:
    found, end, size = [], 0, len(payload)
    while end < size:
        start = end + 2
        if start > size or (end := start + payload[start - 1]) > size:
            raise InputError("the payload ends inside an entry")
        found.append((payload[start - 2], payload[start:end]))
    return found


def split(payload: bytes, control_count: int) -> Parts:
    part = Part()
    parts = {} if payload and payload[0] == SEPARATOR else {0: part}
    for index, value in entries(payload):
        if index < control_count:
            if index in part.controls:
                raise InputError(f"the payload sets control {index} twice")
            part.controls[index] = value
        elif index != SEPARATOR:
            part.commands.append((index, value))
        elif len(value) == 1 and max(parts, default=-1) < value[0] < MAX_LOCAL_PLAYERS:
            part = parts[value[0]] = Part()
        else:
            raise InputError(f"local players must come in rising order, below {MAX_LOCAL_PLAYERS}")
    return parts


def join(parts: Parts) -> bytes:
    payload = bytearray()
    for local in sorted(parts):
        if local or len(parts) > 1:
            payload.extend((SEPARATOR, 1, local))
        part = parts[local]
        for index, value in sorted(part.controls.items()) + part.commands:
            payload.append(index)
            payload.append(len(value))
            payload += value
    return bytes(payload)


def command_bytes(parts: Parts) -> int:
    return sum(2 + len(value) for part in parts.values() for _, value in part.commands)
