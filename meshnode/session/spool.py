"""A queue for a reader who may stop reading: what does not fit in memory waits on disk."""

import errno
import os
import pickle
import tempfile
from collections import deque
from typing import IO, Generic, TypeVar

MAX_MEMORY_BYTES = 4 << 20
MAX_DISK_BYTES = 8 << 30
_ITEM_OVERHEAD_BYTES = 256

T = TypeVar("T")


class Spool(Generic[T]):
    """First in, first out. Items in memory are always older than those on disk."""

    def __init__(self) -> None:
        self._memory: deque[tuple[T, int]] = deque()
        self._memory_bytes = 0
        self._file: IO[bytes] | None = None  # private and unnamed, so what is unpickled is our own
        self._read_offset = 0
        self._on_disk = 0

    def __len__(self) -> int:
        return len(self._memory) + self._on_disk

    def put(self, item: T, size_bytes: int) -> None:
        """Raises OSError when the disk, or our share of it, is full."""
        if self._file is None and self._memory_bytes < MAX_MEMORY_BYTES:
            self._memory.append((item, size_bytes + _ITEM_OVERHEAD_BYTES))
            self._memory_bytes += size_bytes + _ITEM_OVERHEAD_BYTES
            return
        if self._file is None:
            self._file, self._read_offset = tempfile.TemporaryFile(), 0  # noqa: SIM115
        if self._file.seek(0, os.SEEK_END) > MAX_DISK_BYTES:
            raise OSError(errno.ENOSPC, f"the game is {MAX_DISK_BYTES >> 30} GiB behind, which is the limit")
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._on_disk += 1

    def take(self) -> T:
        if self._memory or self._file is None:
            item, size_bytes = self._memory.popleft()
            self._memory_bytes -= size_bytes
            return item
        self._file.seek(self._read_offset)
        item = pickle.load(self._file)
        self._read_offset = self._file.tell()
        self._on_disk -= 1
        if not self._on_disk:
            self._file.close()
            self._file = None
        return item
