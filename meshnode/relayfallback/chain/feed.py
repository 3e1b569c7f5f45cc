"""A client's supply of links: put in order, fetched where one is lost, and timed by the relay's clock."""

from collections import deque
from collections.abc import Iterator

from meshnode.relayfallback.chain.frames import HEARTBEAT_NS, Head, Sync
from meshnode.relayfallback.chain.links import Extras, Header, Link
from meshnode.relayfallback.chain.verifier import Verifier
from meshnode.units import MS_NS, SECOND_NS

MAX_EARLY_BYTES = 16 << 20
CONFIRM_BYTES = 1 << 20
FETCH_PATIENCE_NS = 20 * MS_NS
RTT_SAMPLES = 9
EVERYTHING = 2**32 - 1


class Feed:
    def __init__(self, verifier: Verifier, head: int, now_ns: int) -> None:
        self.head = head  # the most links that the relay is known to have
        self.offset_ns: int | None = None  # the chain's time less this client's
        self.rtt_ns = 100 * MS_NS
        self.served_ns = now_ns  # when the relay last gave a link, or had none to give
        self._verifier = verifier
        self._tip = verifier.tip
        self._born_ns = now_ns
        self._rtts_ns: deque[int] = deque(maxlen=RTT_SAMPLES)
        self._early: dict[int, tuple[Link, Header, Extras]] = {}  # by position
        self._early_bytes = 0
        self._unconfirmed_bytes = 0
        self._synced_ns = now_ns - HEARTBEAT_NS
        self._fetched_from: int | None = None

    def add(self, link: Link, now_ns: int) -> Iterator[tuple[Link, Header, Extras]]:
        """The links that are next now that this one has come. The caller follows each as it gets it."""
        header, extras = self._verifier.open(link)
        self.head = max(self.head, extras.position + 1)
        is_next = extras.position == self._tip.position
        has_room = extras.position > self._tip.position and self._early_bytes < MAX_EARLY_BYTES
        if extras.position not in self._early and (is_next or has_room):
            self._early[extras.position] = (link, header, extras)
            self._early_bytes += _size(link)
        while (entry := self._early.pop(self._tip.position, None)) is not None:
            size = _size(entry[0])
            self._early_bytes -= size
            self._unconfirmed_bytes += size
            self.served_ns = now_ns
            yield entry

    def hear(self, head: Head, now_ns: int) -> None:
        sent_ns = self._born_ns + head.sent_ns
        if sent_ns > now_ns:
            return
        self.head = max(self.head, head.position)
        if self.head <= self._tip.position:
            self.served_ns = now_ns
        if not self._rtts_ns:  # the first tick waits for everyone's round trip
            self._synced_ns = now_ns - HEARTBEAT_NS
        self._rtts_ns.append(now_ns - sent_ns)
        self.rtt_ns = sorted(self._rtts_ns)[(len(self._rtts_ns) - 1) // 2]
        # The relay read its clock between the two readings here. Moving only as far as that demands
        # ignores slow answers, yet follows drift and a restarted relay.
        least_ns, most_ns = head.time_ns - now_ns, head.time_ns - sent_ns
        if (
            self.offset_ns is None
            or not least_ns - SECOND_NS // 10 < self.offset_ns < most_ns + SECOND_NS // 10
        ):
            self.offset_ns = (least_ns + most_ns) // 2
        self.offset_ns = min(max(self.offset_ns, least_ns), most_ns)

    def sync_ns(self) -> int:
        """When the next `Sync` is due."""
        position = self._tip.position
        if self._unconfirmed_bytes > CONFIRM_BYTES or (
            self.head > position and self._fetched_from != position
        ):
            return self._synced_ns
        if self.head > position and self._synced_ns < self.served_ns + SECOND_NS:
            return self._synced_ns + min(self.rtt_ns + FETCH_PATIENCE_NS, HEARTBEAT_NS)
        return self._synced_ns + HEARTBEAT_NS

    def sync(self, wish: int, now_ns: int) -> Sync:
        position = until = self._tip.position
        if self.head > position:
            self._fetched_from, until = position, max(self._early, default=EVERYTHING)
        self._synced_ns, self._unconfirmed_bytes = now_ns, 0
        rtt_ms = min(self.rtt_ns // MS_NS, 60_000) if self._rtts_ns else None
        return Sync(position, until, now_ns - self._born_ns, rtt_ms, wish)


def _size(link: Link) -> int:
    return 256 + len(link.extras) + sum(map(len, link.inputs or ()))
