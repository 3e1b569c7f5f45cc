"""The relay's clients, and what each is sent: new links as they are made, and history when it asks."""

from collections import deque

from meshnode.relayfallback.chain.frames import DATAGRAM_BYTES, SLOWEST_BYTE_NS, WATCH, Sync, encode_links
from meshnode.relayfallback.chain.store import Log

MAX_CLIENTS = 512
HISTORY_FRAME_BYTES = 128 << 10
MAX_UNCONFIRMED_BYTES = 4 << 20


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
        self._resend_ns = 0  # until then, the oldest large frame may still be on its way

    def has(self, position: int) -> bool:
        return self._position is not None and self._position >= position

    def sync(self, sync: Sync, head: int, log: Log, now_ns: int) -> bytes | None:
        """Take a heartbeat, and return the history that it asks for."""
        start = self._position = max(min(sync.position, head), self._position or 0)
        self._sent_until = max(self._sent_until, start)
        if sync.rtt_ms is not None:
            self.rtt_ms = sync.rtt_ms
        while self._bulk and self._bulk[0][0] <= start:
            self._bulk_bytes -= self._bulk.popleft()[1]
            self._resend_ns = now_ns + self._bulk[0][1] * SLOWEST_BYTE_NS if self._bulk else 0
        if start >= min(sync.until, head) or (start < self._sent_until and now_ns < self._resend_ns):
            return None
        links: list[bytes] = []
        size = 0
        for link in log.read(start, sync.until):
            if links and size + len(link) > HISTORY_FRAME_BYTES:
                break
            links.append(link)
            size += len(link)
        self._note_sent(start + len(links), size, now_ns)
        self._resend_ns = now_ns + size * SLOWEST_BYTE_NS
        return encode_links(links)

    def takes(self, position: int, size: int, now_ns: int) -> bool:
        """Whether to push a new link. A client that has fallen behind asks for history at its own pace."""
        if self._position is None or self._sent_until != position or self._bulk_bytes > MAX_UNCONFIRMED_BYTES:
            return False
        self._note_sent(position + 1, size, now_ns)
        return True

    def _note_sent(self, end: int, size: int, now_ns: int) -> None:
        if size > DATAGRAM_BYTES and end > self._sent_until:
            if not self._bulk:
                self._resend_ns = now_ns + size * SLOWEST_BYTE_NS
            self._bulk.append((end, size))
            self._bulk_bytes += size
        self._sent_until = max(self._sent_until, end)
