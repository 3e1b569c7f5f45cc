"""A sidecar as a child process of a game that has no event loop."""

import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, Queue
from typing import IO, Any, cast

import msgspec

CHUNK_BYTES = 1 << 16
MAX_UNREAD_CHUNKS = 256  # past this the sidecar keeps the rest, and the match goes on
LEAVE_TIMEOUT_S = 30.0

_encode = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder().decode_lines


class Child:
    """The verbs of a node, written to its standard input. Nothing goes out before `flush`."""

    def __init__(self, command: Sequence[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.is_gone = False
        self._unwritten = bytearray()
        self._partial = bytearray()
        self._chunks: Queue[bytes] = Queue(MAX_UNREAD_CHUNKS)
        threading.Thread(target=self._listen, daemon=True).start()

    def op(self, op: str, /, **fields: object) -> None:
        self._unwritten += _encode({"op": op, **fields}) + b"\n"

    def flush(self) -> None:
        """Waits while the node has no room. If the node is gone, `read` says so."""
        pipe = cast(IO[bytes], self.process.stdin)
        with suppress(OSError):
            while self._unwritten and not pipe.closed:
                del self._unwritten[: pipe.write(self._unwritten[:CHUNK_BYTES])]
        self._unwritten.clear()

    def read(self, timeout_s: float | None = 0) -> list[dict[str, Any]] | None:
        """The lines of the next chunk of output, or None if there is none."""
        if self.is_gone:
            return None
        try:
            chunk = self._chunks.get(timeout=timeout_s)
        except Empty:
            return None
        self.is_gone = not chunk
        whole, newline, rest = chunk.rpartition(b"\n")
        lines: list[dict[str, Any]] = []
        if newline:
            lines = _decode_lines(self._partial + whole)
            self._partial.clear()
        self._partial += rest
        return lines

    def close(self) -> list[dict[str, Any]]:
        """Leave the match, wait for the node to exit, and return its last lines."""
        self.flush()
        cast(IO[bytes], self.process.stdin).close()
        lines = []
        deadline = time.monotonic() + LEAVE_TIMEOUT_S
        try:
            while (more := self.read(max(0, deadline - time.monotonic()))) is not None:
                lines += more
            self.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.process.kill()
            self.process.wait()
        return lines

    def input(self, payload: bytes, tick: int | None = None) -> None:
        self.op("input", payload=payload, tick=tick)

    def checksum(self, tick: int, value: str) -> None:
        self.op("checksum", tick=tick, value=value)

    def snapshot(self, tick: int, data: bytes) -> None:
        self.op("snapshot", tick=tick, data=data)

    def _listen(self) -> None:
        with cast(IO[bytes], self.process.stdout) as pipe:
            while chunk := pipe.read(CHUNK_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")
