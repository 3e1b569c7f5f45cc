"""Picks a QUIC engine, and hides the few places where the two differ.

QUIC never sees a real address: `routes` decides where packets go, so a link can move between ports,
address families and the relay without either engine knowing.
"""

import datetime
import logging
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PACKET_BYTES = 1224  # with the link's 8-byte tag, the most that every IPv6 path must carry
STREAM = 0  # each link has one stream for its whole life, so finished stream ids cannot pile up
NOWHERE = ("192.0.2.1", 1)
FIRST_RTT_S = 0.04  # QUIC's guess until it has measured. Low, so that a lost packet delays a start little
WIDE_FIRST_RTT_S = 0.4  # qh3 takes a slow first answer for a narrow path, and loopback loses nothing

_WINDOW_BYTES = 4 << 20
_COMMON: dict[str, Any] = {
    "alpn_protocols": ["meshnode/1"],
    "idle_timeout": 86_400.0,  # probes decide whether a link is alive
    "max_data": _WINDOW_BYTES,
    "max_stream_data": _WINDOW_BYTES,
    "max_datagram_frame_size": PACKET_BYTES,
    "max_datagram_size": PACKET_BYTES,
    "initial_rtt": FIRST_RTT_S,
}


class QuicEngine(ABC):
    """Makes connections, and holds this process's TLS certificate. Peers pin it: no authority signs it."""

    events: Any  # the engine's module of event classes
    takes_wide_packets = False

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "meshnode")])
        # Valid for good, because players' clocks may be set to anything.
        since, until = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)
        builder = x509.CertificateBuilder(name, name, self._key.public_key(), 1, since, until)
        # aioquic checks even a pinned certificate by the web's rules, which ask for these two.
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("meshnode")]), False)
        builder = builder.add_extension(x509.AuthorityKeyIdentifier(b"self", None, None), False)
        self._certificate = builder.sign(self._key, hashes.SHA256())
        self.certificate = self._certificate.public_bytes(serialization.Encoding.DER)

    @abstractmethod
    def client(self, pinned: bytes, wide_bytes: int) -> Any:
        """A connection that accepts only the certificate `pinned`. `wide_bytes` is 0 for usual packets."""

    @abstractmethod
    def server(self, connection_id: bytes, wide_bytes: int) -> Any: ...

    @abstractmethod
    def unsent_bytes(self, connection: Any) -> int:
        """What waits for its first transmission."""

    @abstractmethod
    def unacknowledged_bytes(self, connection: Any) -> int: ...


class Qh3(QuicEngine):
    """A native core. It holds back no datagram for pacing or congestion."""

    takes_wide_packets = True

    def __init__(self) -> None:
        import qh3

        super().__init__()
        self._qh3: Any = qh3
        self.events = qh3.quic.events
        self._pem = self._certificate.public_bytes(serialization.Encoding.PEM)
        self._key_pem = self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def _configure(self, wide_bytes: int, **more: Any) -> Any:
        if wide_bytes:
            more |= {"max_datagram_size": wide_bytes, "initial_rtt": WIDE_FIRST_RTT_S}
        return self._qh3.QuicConfiguration(probe_datagram_size=False, **_COMMON | more)

    def client(self, pinned: bytes, wide_bytes: int) -> Any:
        pin = {"verify_mode": ssl.CERT_NONE, "assert_fingerprint": sha256(pinned).hexdigest()}
        return self._qh3.QuicConnection(configuration=self._configure(wide_bytes, **pin))

    def server(self, connection_id: bytes, wide_bytes: int) -> Any:
        configuration = self._configure(wide_bytes, is_client=False)
        configuration.load_cert_chain(self._pem, self._key_pem)
        kind = _wide_qh3_server() if wide_bytes else self._qh3.QuicConnection
        return kind(configuration=configuration, original_destination_connection_id=connection_id)

    def unsent_bytes(self, connection: Any) -> int:
        return int(connection.get_send_buffer_size())

    def unacknowledged_bytes(self, connection: Any) -> int:
        return int(connection._core.bytes_in_flight) if connection._core else 0


@cache
def _wide_qh3_server() -> Any:
    """A qh3 client always asks for packets of at most 1,472 bytes, though it takes any."""
    import qh3

    class WideServer(qh3.QuicConnection):
        def _drain_tls(self) -> None:
            if self._tls and self._tls.remote_transport_parameters:
                self._tls.remote_transport_parameters.max_udp_payload_size = None
            super()._drain_tls()

    return WideServer


class Aioquic(QuicEngine):
    """Pure Python. It paces datagrams and counts them against the window, so both are loosened here."""

    MIN_WINDOW_BYTES = 48 << 10  # a second's worth of a busy game

    def __init__(self) -> None:
        from aioquic.quic import configuration, connection, events
        from aioquic.quic.congestion.base import register_congestion_control
        from aioquic.quic.congestion.reno import RenoCongestionControl

        class RenoWithFloor(RenoCongestionControl):
            def on_packet_sent(self, *, packet: Any) -> None:
                super().on_packet_sent(packet=packet)
                self.congestion_window = max(self.congestion_window, Aioquic.MIN_WINDOW_BYTES)

            def on_packets_lost(self, *, now: float, packets: Any) -> None:
                super().on_packets_lost(now=now, packets=packets)
                self.congestion_window = max(self.congestion_window, Aioquic.MIN_WINDOW_BYTES)

            def on_persistent_congestion(self) -> None:
                self.congestion_window = Aioquic.MIN_WINDOW_BYTES

        super().__init__()
        logging.getLogger("quic").addHandler(logging.NullHandler())  # as qh3 does; any peer can cause a line
        register_congestion_control("meshnode", RenoWithFloor)
        self.events = events
        self._configuration = configuration.QuicConfiguration
        self._connection: Any = connection.QuicConnection

    def _connect(self, connection_id: bytes | None, **more: Any) -> Any:
        configuration = self._configuration(congestion_control_algorithm="meshnode", **_COMMON, **more)
        made = self._connection(configuration=configuration, original_destination_connection_id=connection_id)
        made._loss._pacer.next_send_time = lambda now: None
        return made

    def client(self, pinned: bytes, wide_bytes: int) -> Any:
        return self._connect(None, cadata=ssl.DER_cert_to_PEM_cert(pinned).encode())

    def server(self, connection_id: bytes, wide_bytes: int) -> Any:
        return self._connect(
            connection_id, is_client=False, certificate=self._certificate, private_key=self._key
        )

    def unsent_bytes(self, connection: Any) -> int:
        stream = connection._streams.get(STREAM)
        on_stream = stream.sender._buffer_stop - stream.sender.highest_offset if stream else 0
        return on_stream + sum(map(len, connection._datagrams_pending))

    def unacknowledged_bytes(self, connection: Any) -> int:
        return int(connection._loss.bytes_in_flight)


ENGINES: dict[str, Callable[[], QuicEngine]] = {"qh3": Qh3, "aioquic": Aioquic}


def pick_engine(name: str | None = None) -> QuicEngine:
    """The named engine; by default qh3, which is ten times faster, or aioquic where qh3 does not load."""
    if name is None:
        try:
            return Qh3()
        except ImportError:
            return Aioquic()
    if name not in ENGINES:
        raise ValueError(f"{name!r} is not a QUIC engine: choose {' or '.join(ENGINES)}")
    return ENGINES[name]()
