"""The file: a magic string, a version byte, and frames.

A frame is its kind, its length, a CRC of those two, its body, and the body's CRC. The CRCs prove
nothing. They tell a file that stops in mid-frame, which is usable, from a damaged one, which is not.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from hashlib import sha256
from typing import Annotated, Any, BinaryIO, Literal
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from meshnode.replay import ReplayError
from meshnode.replay.sections import deflate
from meshnode.trust.checkpoint import Charter, Checkpoint
from meshnode.trust.identity import Identity, tagged_hash
from meshnode.trust.terms import MAX_PLAYERS, Count, PublicKey

MAGIC = b"MESHPLAY"
VERSION = 1
PREAMBLE = MAGIC + bytes([VERSION])
MAX_FRAME_BYTES = 64 << 20
MAX_LABEL_CHARS = 200

_HEAD = struct.Struct("<BI")
_CRC_BYTES = 4

Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]


class Kind(IntEnum):
    HEADER = 1
    BLOCK = 2
    CHECKPOINT = 3
    END = 4
    SIGNATURE = 5  # the recorder's, of every byte before this frame
    ROWS = 6


class Header(Struct, frozen=True, array_like=True):
    charter: Charter
    mode: Literal["mesh", "relay"]
    packed: bool = False  # then it was written in one go, and no crash explains a missing end

    @property
    def quotable(self) -> bytes:
        """What checkpoints repeat, and so need not store."""
        genesis = self.charter.genesis
        return msgspec.msgpack.encode(genesis.roster) + genesis.session_id


class End(Struct, frozen=True, array_like=True):
    """The recorder's own word, which no other player has signed."""

    recorder: PublicKey
    reason: Label
    last_tick: Count | None
    names: Annotated[dict[bytes, Label], Meta(max_length=MAX_PLAYERS)]  # by identity key
    claim: bytes  # the claimed score as JSON, or empty
    claim_tick: Count | None  # the tick after which the game had that score; None is the last


class Frame(Struct):
    kind: int
    body: bytes
    start: int
    stop: int


def end_digest(file_hash: bytes) -> bytes:
    return tagged_hash("replay", file_hash)


def _checked(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_BYTES, "little")


def frame_bytes(kind: int, body: bytes) -> bytes:
    return _checked(_HEAD.pack(kind, len(body))) + _checked(body)


class Writer:
    """Appends to an empty file. Each call leaves the file usable, should the process die after it."""

    def __init__(self, file: BinaryIO, header: Header) -> None:
        self._file = file
        self._hash = sha256()
        self._quotable = header.quotable
        self._write(PREAMBLE + frame_bytes(Kind.HEADER, deflate(msgspec.msgpack.encode(header))))

    def rows(self, encoded: bytes) -> None:
        self._write(frame_bytes(Kind.ROWS, encoded))

    def block(self, encoded: bytes) -> None:
        self._write(frame_bytes(Kind.BLOCK, encoded))

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        self._quoting(Kind.CHECKPOINT, checkpoint)

    def end(self, end: End, identity: Identity) -> None:
        self._quoting(Kind.END, end)
        self._write(frame_bytes(Kind.SIGNATURE, identity.sign(end_digest(self._hash.digest()))))

    def _quoting(self, kind: Kind, value: Any) -> None:
        self._write(frame_bytes(kind, deflate(msgspec.msgpack.encode(value), known=self._quotable)))

    def _write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)
        self._file.flush()


def read_frames(file: BinaryIO) -> Iterator[Frame]:
    """The whole frames. Each iterator keeps its own place, so several can share the file."""
    file.seek(0)
    preamble = file.read(len(PREAMBLE))
    if preamble[:-1] != MAGIC:
        raise ReplayError("it is not a meshnode recording" if preamble else "it is empty")
    if preamble != PREAMBLE:
        raise ReplayError(f"it has format version {preamble[-1]}, and this release reads version {VERSION}")
    start = len(PREAMBLE)
    while (head := _read_checked(file, start, _HEAD.size)) is not None:
        kind, length = _HEAD.unpack(head)
        if length > MAX_FRAME_BYTES:
            raise ReplayError(f"the frame at byte {start:,} is over the limit of {MAX_FRAME_BYTES:,} bytes")
        body_start = start + _HEAD.size + _CRC_BYTES
        if (body := _read_checked(file, body_start, length)) is None:
            return
        frame = Frame(kind, body, start, body_start + length + _CRC_BYTES)
        start = frame.stop
        yield frame


def _read_checked(file: BinaryIO, start: int, length: int) -> bytes | None:
    file.seek(start)
    data, crc = file.read(length), file.read(_CRC_BYTES)
    if len(crc) < _CRC_BYTES:
        return None
    if crc32(data) != int.from_bytes(crc, "little"):
        raise ReplayError(f"it is damaged between bytes {start:,} and {start + length + _CRC_BYTES:,}")
    return data
