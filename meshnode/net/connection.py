"""One QUIC connection as a pipe for frames: small ones as datagrams, the rest on one stream."""

from io import BytesIO
from typing import Any

from meshnode.net.address import Address
from meshnode.net.quic import NOWHERE, STREAM, Qh3, QuicEngine
from meshnode.net.routes import Routes
from meshnode.net.transport import MAX_BACKLOG_BYTES, MAX_FRAME_BYTES

MAX_DATAGRAM_BYTES = 1150  # fits a packet with room for an ACK; a larger one would block aioquic for good
MAX_BURST_BYTES = 48 << 10  # of datagrams in one flush. More is bulk, and needs congestion control
MAX_LOSSY_BACKLOG_BYTES = 256 << 10
MAX_PROOF_BYTES = 128
REKEY_NS = 600_000_000_000  # far inside the number of packets that one AES-GCM key may seal
STREAM_ACK_NS = 2_000_000  # stream data is acknowledged within this, since the sender's window waits
_LENGTH_BYTES = 4


class BrokenLinkError(Exception):
    """The peer broke the rules, or QUIC gave up."""


class Connection:
    def __init__(
        self, engine: QuicEngine, quic: Any, peer: bytes, tag: bytes, address: Address, now_ns: int
    ) -> None:
        self.quic = quic
        self.peer = peer
        self.tag = tag
        self.address = address  # where packets go: the handshake's address, then `routes.current`
        self.is_wide = False  # its packets fit loopback alone
        self.is_secure = False  # TLS is done
        self.routes: Routes | None = None  # once both ends are proved
        self.max_frame_bytes = MAX_PROOF_BYTES
        self.sent_ns = 0
        self.backlog_bytes = 0
        self.streaming_until_ns = 0  # until then, QUIC's timers and the peer's ACKs get prompt attention
        self._engine = engine
        self._datagram_event = engine.events.DatagramFrameReceived
        self._keyed_ns = now_ns
        self._burst_bytes = 0
        self._partial = BytesIO()  # which hands its bytes over with no copy
        self._lacking_bytes, self._has_length = _LENGTH_BYTES, False
        self._send_datagram = quic.send_datagram_frame
        self._send_stream = quic.send_stream_data

    def send(self, frame: bytes) -> None:
        size = len(frame)
        if size <= MAX_DATAGRAM_BYTES and not self.backlog_bytes and self._burst_bytes < MAX_BURST_BYTES:
            self._burst_bytes += size
            self._send_datagram(frame)
        else:
            self.send_on_stream(frame)

    def send_lossy(self, frame: bytes) -> None:
        """As a datagram or not at all."""
        if len(frame) <= MAX_DATAGRAM_BYTES and self.backlog_bytes < MAX_LOSSY_BACKLOG_BYTES:
            self._send_datagram(frame)

    def send_on_stream(self, frame: bytes) -> None:
        size = len(frame)
        if size <= MAX_FRAME_BYTES and self.backlog_bytes + size <= MAX_BACKLOG_BYTES:
            self.backlog_bytes += _LENGTH_BYTES + size
            self._send_stream(STREAM, size.to_bytes(_LENGTH_BYTES, "little"))
            self._send_stream(STREAM, frame)

    def transmit(self, now_ns: int) -> list[bytes]:
        packets = self._take_packets(now_ns * 1e-9)
        self.sent_ns = now_ns
        self._burst_bytes = 0
        if self.backlog_bytes:
            self.backlog_bytes = self._engine.unsent_bytes(self.quic)
            self.streaming_until_ns = now_ns + 100_000_000 + (4 * self.routes.rtt_ns if self.routes else 0)
        return packets

    def receive(self, packets: list[bytes], now_ns: int) -> list[bytes]:
        for packet in packets:
            self.quic.receive_datagram(packet, NOWHERE, now_ns * 1e-9)
        return self._take_frames(now_ns)

    def run_timer(self, now_ns: int) -> None:
        if (due_ns := self.timer_ns()) is not None and due_ns <= now_ns:
            self.quic.handle_timer(now_ns * 1e-9)
            self._take_frames(now_ns)  # a timer yields no frame, but may end the connection

    def timer_ns(self) -> int | None:
        due_s = self.quic.get_timer()
        return None if due_s is None else int(due_s * 1e9) + 1000  # past it, whatever floats round to

    def check_up(self, now_ns: int) -> None:
        """The checks that are too slow for every frame."""
        if now_ns - self._keyed_ns > REKEY_NS and self.quic.configuration.is_client:
            self._keyed_ns = now_ns
            self.quic.request_key_update()
        self.backlog_bytes = self._engine.unsent_bytes(self.quic)
        if self._engine.unacknowledged_bytes(self.quic) > MAX_BACKLOG_BYTES:
            raise BrokenLinkError("the peer acknowledges nothing")

    def is_settled(self) -> bool:
        """Whether all that went on the stream has arrived."""
        if self.streaming_until_ns <= self.sent_ns:
            return not self.backlog_bytes
        return not self.backlog_bytes and not self._engine.unacknowledged_bytes(self.quic)

    def _take_packets(self, now_s: float) -> list[bytes]:
        return [packet for packet, _ in self.quic.datagrams_to_send(now_s)]

    def _take_frames(self, now_ns: int) -> list[bytes]:
        frames = []
        while (event := self.quic.next_event()) is not None:
            if type(event) is self._datagram_event:
                if self.routes is not None:
                    frames.append(event.data)
            elif type(event) is self._engine.events.StreamDataReceived:
                if event.stream_id != STREAM:
                    raise BrokenLinkError("the peer opened a second stream")
                self._unframe(event.data, frames, now_ns)
            elif type(event) is self._engine.events.HandshakeCompleted:
                self.is_secure = True
            elif type(event) is self._engine.events.ConnectionTerminated:
                raise BrokenLinkError(event.reason_phrase)
        return frames

    def _unframe(self, data: bytes, frames: list[bytes], now_ns: int) -> None:
        self.streaming_until_ns = max(self.streaming_until_ns, now_ns + STREAM_ACK_NS)
        rest = memoryview(data)
        while len(rest) >= (lacking := self._lacking_bytes):
            self._partial.write(rest[:lacking])
            whole, self._partial, rest = self._partial.getvalue(), BytesIO(), rest[lacking:]
            if self._has_length:
                frames.append(whole)
            self._lacking_bytes = _LENGTH_BYTES if self._has_length else int.from_bytes(whole, "little")
            self._has_length = not self._has_length
            if self._lacking_bytes > self.max_frame_bytes:
                raise BrokenLinkError("a frame is too large")
        self._lacking_bytes -= self._partial.write(rest)


class Qh3Connection(Connection):
    """After the handshake, talks to qh3's native core directly. Its Python wrapper costs as much again."""

    _core: Any = None

    def receive(self, packets: list[bytes], now_ns: int) -> list[bytes]:
        if (core := self._core) is None:
            frames = super().receive(packets, now_ns)
            if self.routes is not None and self.quic._handshake_confirmed:
                self._core = self.quic._core
                self._send_datagram, self._send_stream = self._core.send_datagram, self._core.send_stream
            return frames
        core.receive_many_datagrams(packets, NOWHERE, now_ns * 1e-9)
        frames, pieces = [], []
        for event in iter(core.next_event, None):
            kind = event[0]
            if kind == "datagram":
                frames.append(event[1])
            elif kind == "stream_data" and event[1] == STREAM:
                pieces.append(event[2])
            elif kind in ("stream_data", "peer_closed", "protocol_error", "connection_terminated"):
                raise BrokenLinkError(kind)
        if pieces:
            self._unframe(b"".join(pieces), frames, now_ns)
        return frames

    def _take_packets(self, now_s: float) -> list[bytes]:
        if (core := self._core) is None:
            return super()._take_packets(now_s)
        packets = []
        while transmission := core.poll_transmit(now_s):
            packets.append(transmission[0])
        return packets


def wrap(engine: QuicEngine, quic: Any, peer: bytes, tag: bytes, address: Address, now_ns: int) -> Connection:
    kind = Qh3Connection if isinstance(engine, Qh3) else Connection
    return kind(engine, quic, peer, tag, address, now_ns)
