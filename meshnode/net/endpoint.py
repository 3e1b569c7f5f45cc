"""Every link of one node, with no I/O: packets and the time go in, packets and frames come out.

`handshake` makes connections and `routes` steers them; this module moves the frames. A turn is any number
of `receive` and `send` calls, then one `flush`, which says when to call it again at the latest.

A packet of datagrams is not acknowledged on arrival. The ACK rides on the next frame to that peer, or
leaves alone after ACK_WAIT_NS. Only a connection that is shaking hands or streaming gets exact timers.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from meshnode.net.address import CARRIED, Address
from meshnode.net.connection import Connection
from meshnode.net.handshake import Handshakes
from meshnode.net.hello import HELLO, TAG_BYTES
from meshnode.net.quic import QuicEngine
from meshnode.net.routes import BYE, PROBE_BYTES, PROBE_EVERY_NS, Routes
from meshnode.net.transport import MAX_FRAME_BYTES, Path
from meshnode.net.wide import NARROW, Wide
from meshnode.trust.identity import Identity

ACK_WAIT_NS = 40_000_000  # for every three links, since a crowd answers more slowly
MAX_ACK_WAIT_NS = 400_000_000
DEAD_NS = 10_000_000_000  # with no answer on any route
EAGER_NS = 10_000_000_000  # for so long an address is tried at every round of probes; later, at every fifth
CALM_NS = 1_000_000_000  # so long after its stream was used, a link is looked after at every fifth round
MIN_SLICE_LINKS = 8  # a round of probes goes in slices, so that a relay's frames never wait for all of it

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Peer:
    """An entry of the address book."""

    addresses: tuple[Address, ...] = ()
    punched: tuple[Address, ...] = ()
    is_carried: bool = False
    eager_until_ns: int = 0


class Endpoint:
    def __init__(
        self,
        identity: Identity,
        engine: QuicEngine,
        transmit: Callable[[bytes, Address], object],
        wide: Wide = NARROW,
    ) -> None:
        self.on_frame: Callable[[bytes, bytes], None] = lambda peer, frame: None
        self.on_link: Callable[[bytes, bool], None] = lambda peer, is_up: None  # a new connection, or none
        self.admit: Callable[[bytes], bool] = lambda key: False  # for keys that are not in the book
        self.admit_from: Callable[[Address], bool] = lambda address: True  # asked before each handshake
        self.carrier: Callable[[bytes, bytes, Address], None] = lambda peer, packet, address: None
        self.on_stray: Callable[[bytes, Address], None] = lambda packet, source: None  # of no link
        # If set, takes (tag, packets, address) in place of one `transmit` for each packet.
        self.transmit_burst: Callable[[bytes, list[bytes], Address], None] | None = None
        self.max_frame_bytes = MAX_FRAME_BYTES
        self.key = identity.public
        self.now_ns = 0  # of the newest packet, for the callbacks
        self._transmit = transmit
        self._book: dict[bytes, Peer] = {}
        self._links: dict[bytes, Connection] = {}  # by peer
        self._by_tag: dict[bytes, Connection] = {}
        self._handshakes = Handshakes(identity, engine, self._links, self._emit, self._admits, wide)
        # Dictionaries as ordered sets, so that a simulation repeats exactly.
        self._dirty: dict[Connection, None] = {}  # to transmit at the next flush
        self._timed: dict[Connection, int] = {}  # and when
        self._due_ns = self._round_ns = self._rounds = 0
        self._unprobed: list[Connection] = []  # in this round
        self._slice_ns = 0
        self._crowding = 1
        self._ack_wait_ns = ACK_WAIT_NS

    @property
    def link_count(self) -> int:
        return len(self._links)

    def add_peer(
        self, key: bytes, addresses: Iterable[Address], now_ns: int, punched: Iterable[Address] = ()
    ) -> None:
        """Admit `key`, and keep trying these addresses, in place of any that it had."""
        if key != self.key:
            peer = self._book.setdefault(key, Peer())
            peer.punched = tuple(punched)
            peer.addresses = tuple(dict.fromkeys((*addresses, *peer.punched)))
            peer.eager_until_ns = now_ns + EAGER_NS
            self._seek(key, peer, now_ns)

    def carry(self, key: bytes, is_carried: bool, now_ns: int) -> None:
        """Whether to try the carrier while no other route to a peer of the book works."""
        peer = self._book.get(key)
        if peer is not None and peer.is_carried != is_carried:
            peer.is_carried = is_carried
            self._seek(key, peer, now_ns)

    def remove_peer(self, key: bytes) -> None:
        self._book.pop(key, None)
        if link := self._links.get(key):
            self._drop(link)

    def path(self, key: bytes, now_ns: int) -> Path | None:
        link = self._links.get(key)
        if link is None or link.routes is None or link.routes.is_stale(now_ns):
            return None
        rtt_ms = round(link.routes.rtt_ns / 1e6, 2)
        if not link.address[1]:
            return Path("relay", rtt_ms)
        is_punched = key in self._book and link.address in self._book[key].punched
        return Path("punched" if is_punched else "direct", rtt_ms)

    def address_of(self, key: bytes) -> Address | None:
        return self._links[key].address if key in self._links else None

    def backlog_bytes(self, key: bytes) -> int:
        return self._links[key].backlog_bytes if key in self._links else 0

    def is_settled(self, now_ns: int) -> bool:
        return all(link.is_settled() for key, link in self._links.items() if self.path(key, now_ns))

    def close(self) -> None:
        self._book.clear()
        for connection in list(self._by_tag.values()):
            self._drop(connection)

    def send(self, peer: bytes, frame: bytes, *, reliably: bool = False) -> None:
        """Reliable frames arrive once and in order, for as long as the connection lasts."""
        link = self._links.get(peer)
        if link is not None:
            self._dirty[link] = None
            try:
                if reliably:
                    link.send_on_stream(frame)
                else:
                    link.send(frame)
            except Exception as error:  # a closing connection, for which each engine has its own errors
                self._drop(link, error)

    def send_lossy(self, peer: bytes, frame: bytes) -> None:
        """For a frame whose sender has its own congestion control. It never waits behind the stream."""
        if link := self._links.get(peer):
            self._dirty[link] = None
            try:
                link.send_lossy(frame)
            except Exception as error:
                self._drop(link, error)

    def receive(self, packet: bytes, source: Address, now_ns: int) -> None:
        self.now_ns = now_ns
        tag, body = packet[:TAG_BYTES], packet[TAG_BYTES:]
        link = self._by_tag.get(tag)
        if link is None or not body:
            if tag == HELLO:
                self._hello(packet, source, now_ns)
            else:
                self.on_stray(packet, source)
            return
        if body[0] <= BYE:
            self._probed(link, body, source, now_ns)
        else:
            self._take(link, [body], source, now_ns)

    def receive_burst(self, buffer: bytes, size: int, source: Address, now_ns: int) -> None:
        """Take packets of `size` bytes that lie end to end. The last may be shorter."""
        starts = range(0, len(buffer), size)
        link = self._by_tag.get(buffer[:TAG_BYTES])
        if link and link.routes and size > PROBE_BYTES + TAG_BYTES:
            self.now_ns = now_ns
            self._take(link, [buffer[at + TAG_BYTES : at + size] for at in starts[:-1]], source, now_ns)
            starts = starts[-1:]  # which may be a probe
        for at in starts:
            self.receive(buffer[at : at + size], source, now_ns)

    def _take(self, link: Connection, packets: list[bytes], source: Address, now_ns: int) -> None:
        routes = link.routes
        try:
            frames = link.receive(packets, now_ns)
        except Exception as error:  # whatever a peer makes an engine raise costs that link only
            self._drop(link, error)
            return
        if routes is None:
            self._dirty[link] = None
            frames = self._shake(link, frames, now_ns)
        elif link.streaming_until_ns > now_ns:
            self._dirty[link] = None
        elif link not in self._timed:
            self._timed[link] = due_ns = now_ns + self._ack_wait_ns
            if due_ns < self._due_ns:
                self._due_ns = due_ns
        if routes is not None and source != link.address:
            routes.notice(source, len(packets[0]), now_ns)
        elif routes is not None and frames:
            routes.heard_ns = now_ns
        for frame in frames:
            self.on_frame(link.peer, frame)

    def flush(self, now_ns: int) -> int:
        """Transmit, do what is due, and return when to be called again at the latest."""
        if now_ns >= self._due_ns:
            self._run_timers(now_ns)
        dirty, transmit = self._dirty, self._transmit
        while dirty:  # a carried packet makes the relay's link dirty
            link = dirty.popitem()[0]
            try:
                packets = link.transmit(now_ns)
            except Exception as error:
                self._drop(link, error)
                continue
            tag, address = link.tag, link.address
            if not address[1]:
                for packet in packets:
                    self.carrier(link.peer, tag + packet, address)
            elif len(packets) > 1 and self.transmit_burst:
                self.transmit_burst(tag, packets, address)
            else:
                for packet in packets:
                    transmit(tag + packet, address)
            if link.streaming_until_ns > now_ns or link.routes is None:
                self._time(link, now_ns)
            else:
                self._timed.pop(link, None)
        return self._due_ns

    def _time(self, link: Connection, now_ns: int) -> None:
        due_ns = link.timer_ns()
        if due_ns is not None:
            self._timed[link] = due_ns = max(due_ns, now_ns + 200_000)
            self._due_ns = min(self._due_ns, due_ns)

    def _run_timers(self, now_ns: int) -> None:
        if now_ns >= self._round_ns:
            self._round_ns = now_ns + PROBE_EVERY_NS
            self._run_round(now_ns)
        elif self._unprobed and now_ns >= self._slice_ns:
            self._probe_slice(now_ns)
        for link in [link for link, due_ns in self._timed.items() if due_ns <= now_ns]:
            self._wake(link, now_ns)
        self._due_ns = min((self._slice_ns if self._unprobed else self._round_ns, *self._timed.values()))

    def _wake(self, link: Connection, now_ns: int) -> None:
        self._timed.pop(link, None)
        self._dirty[link] = None
        try:
            link.run_timer(now_ns)
        except Exception as error:
            self._drop(link, error)

    def _run_round(self, now_ns: int) -> None:
        self._rounds += 1
        self._crowding = max(1, len(self._links) // 3)
        self._ack_wait_ns = min(ACK_WAIT_NS * self._crowding, MAX_ACK_WAIT_NS)
        for connection in self._handshakes.expire(now_ns):
            self._drop(connection)
        self._unprobed = self._unprobed or list(self._links.values())
        self._probe_slice(now_ns)
        for key, peer in self._book.items():
            if now_ns < peer.eager_until_ns or self._rounds % 5 == 0:
                self._seek(key, peer, now_ns)

    def _probe_slice(self, now_ns: int) -> None:
        count = max(MIN_SLICE_LINKS, len(self._links) // 16)
        links, self._unprobed = self._unprobed[:count], self._unprobed[count:]
        self._slice_ns = now_ns + PROBE_EVERY_NS // 25
        for link in links:
            if link.routes is None or self._links.get(link.peer) is not link:
                continue
            if link.routes.silent_ns(now_ns) > DEAD_NS:
                self._drop(link, "no answer")
                continue
            link.routes.keep_up(now_ns, self._crowding)
            if self._rounds % 5 and not link.backlog_bytes and now_ns > link.streaming_until_ns + CALM_NS:
                continue
            try:
                link.check_up(now_ns)
            except Exception as error:
                self._drop(link, error)
                continue
            if link.backlog_bytes or now_ns - link.sent_ns > self._ack_wait_ns:
                self._wake(link, now_ns)

    def _seek(self, key: bytes, peer: Peer, now_ns: int) -> None:
        """Look for a link, or for a better route."""
        link = self._links.get(key)
        addresses = (*peer.addresses, CARRIED) if peer.is_carried else peer.addresses
        if link is None or link.routes is None:
            self._handshakes.knock(key, addresses, now_ns)
        elif link.routes.is_stale(now_ns):
            link.routes.probe([each for each in addresses if each != link.address], now_ns)
            self._handshakes.knock(key, addresses, now_ns)  # the peer may have restarted
        elif not link.address[1]:
            link.routes.probe(peer.addresses, now_ns)
        else:
            peer.eager_until_ns = now_ns + EAGER_NS

    def _admits(self, key: bytes, source: Address | None) -> bool:
        is_known = key != self.key and (key in self._book or self.admit(key))
        return is_known and (source is None or self.admit_from(source))

    def _hello(self, packet: bytes, source: Address, now_ns: int) -> None:
        made, replaced = self._handshakes.receive(packet, source, now_ns, self._by_tag)
        if replaced is not None:
            self._drop(replaced)
        if made is not None:
            self._by_tag[made.tag] = made
            self._dirty[made] = None

    def _shake(self, link: Connection, frames: list[bytes], now_ns: int) -> list[bytes]:
        """Go on with a handshake. Returns the frames that came after its end."""
        try:
            proved = self._handshakes.advance(link, frames)
        except Exception as error:
            self._drop(link, error)
            return []
        if proved is None:
            return []
        if old := self._links.get(link.peer):
            self._forget(old)
        link.routes = Routes(
            link.address,
            proved.secret,
            proved.dialled,
            lambda probe, address: self._emit(link.peer, link.tag + probe, address),
            now_ns,
        )
        link.max_frame_bytes = self.max_frame_bytes
        self._links[link.peer] = link
        link.routes.probe([link.address], now_ns)
        self.on_link(link.peer, True)
        return frames[1:]

    def _probed(self, link: Connection, probe: bytes, source: Address, now_ns: int) -> None:
        if link.routes is None:
            return
        if not link.routes.receive(probe, source, now_ns):
            link.routes = None  # no goodbye in return
            self._drop(link)
        elif link.is_wide and link.address != link.routes.current:
            self._drop(link, "wide packets may not fit the new route")
        else:
            link.address = link.routes.current

    def _emit(self, peer: bytes, packet: bytes, address: Address) -> None:
        if address[1]:
            self._transmit(packet, address)
        else:
            self.carrier(peer, packet, address)

    def _drop(self, link: Connection, reason: object = None) -> None:
        if reason is not None:
            log.debug("the link to %s is down: %s", link.peer.hex(), reason)
        if link.routes is not None:
            link.routes.say_bye()
        self._forget(link)
        self._handshakes.abandon(link)
        if self._links.get(link.peer) is link:
            del self._links[link.peer]
            self.on_link(link.peer, False)

    def _forget(self, link: Connection) -> None:
        self._by_tag.pop(link.tag, None)
        self._dirty.pop(link, None)
        self._timed.pop(link, None)
