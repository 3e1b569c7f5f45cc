"""The relay's clients, and what each is sent: new links as they are made, and history when it asks."""

from collections import deque

from meshnode.relayfallback.chain.frames import DATAGRAM_BYTES, SLOWEST_BYTE_NS, WATCH, Sync, encode_links
from meshnode.relayfallback.chain.store import Log

MAX_CLIENTS = 512
HISTORY_FRAME_BYTES = 128 << 10
MAX_UNCONFIRMED_BYTES = 6 << 20


class Client:
    def __init__(self, key: bytes, now_ns: int) -> None:
        self.key = key
        self.heard_ns = now_ns
        self.wish = WATCH
        self.rtt_ms: int | None = None
        self._position: int | None = None  # None until its first Sync
        self._sent_until = 0
        self._bulk: deque[tuple[int, int]] = deque()  # unconfirmed large frames: (end position, bytes)
        self._bulk_bytes = 0
        self._bulk_arrives_ns = 0

    def has(self, position: int) -> bool:
        return self._position is not None and self._position >= position

    def sync(self, sync: Sync, head: int, log: Log, now_ns: int) -> bytes | None:
        """Take a heartbeat, and return the history that it asks for."""
        start, until = min(sync.position, head), min(sync.until, head)
        self._position = start
        if sync.rtt_ms is not None:
            self.rtt_ms = sync.rtt_ms
        self._sent_until = max(self._sent_until, start)
        while self._bulk and self._bulk[0][0] <= start:
            self._bulk_bytes -= self._bulk.popleft()[1]
        links: list[bytes] = []
        size = 0
        for link in log.read(start, until) if start < until else ():
            if links and size + len(link) > HISTORY_FRAME_BYTES:
                break
            links.append(link)
            size += len(link)
        still_travels = size > DATAGRAM_BYTES and self._bulk and now_ns < self._bulk_arrives_ns
        if not links or (still_travels and start < self._sent_until):
            return None
        frame = encode_links(links)
        self._note_sent(start + len(links), len(frame), now_ns)
        return frame

    def takes(self, position: int, size: int, now_ns: int) -> bool:
        """Whether to push a new link. A client that has fallen behind asks for history at its own pace."""
        if self._position is None or self._sent_until != position or self._bulk_bytes > MAX_UNCONFIRMED_BYTES:
            return False
        self._note_sent(position + 1, size, now_ns)
        return True

    def _note_sent(self, end: int, size: int, now_ns: int) -> None:
        if size > DATAGRAM_BYTES:
            if end > self._sent_until:
                self._bulk.append((end, size))
                self._bulk_bytes += size
            self._bulk_arrives_ns = now_ns + max(self._bulk_bytes, size) * SLOWEST_BYTE_NS
        self._sent_until = max(self._sent_until, end)
