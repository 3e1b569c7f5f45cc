"""From a knock to a connection whose two ends are proved. `hello` describes the packets.

Nothing is sent twice but the knock. It names the knocker's newest connection, and a card that does not
know that one starts another. So one rule covers a first meeting, a lost dial and a restarted peer.
"""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from hashlib import blake2b, sha256

from meshnode.net import hello
from meshnode.net.address import Address
from meshnode.net.connection import BrokenLinkError, Connection, wrap
from meshnode.net.hello import NO_TAG, TAG_BYTES, Card, Dial, Knock
from meshnode.net.quic import NOWHERE, QuicEngine
from meshnode.net.transport import MAX_FRAME_BYTES
from meshnode.net.wide import Wide
from meshnode.trust.identity import SIGNATURE_BYTES, Identity, recover

TIMEOUT_NS = 4_000_000_000
COOKIE_NS = 10_000_000_000  # a cookie is good for one to two of these
MAX_PENDING = 256
_SECRET_BYTES = 16


@dataclass(slots=True)
class Handshake:
    connection: Connection
    dialled: bool
    process: bytes  # which run of the peer
    proof_digest: bytes
    since_ns: int
    secret: bytes = b""  # for probes; the dialler sends it with its proof


class Handshakes:
    def __init__(
        self,
        identity: Identity,
        engine: QuicEngine,
        links: Mapping[bytes, Connection],
        emit: Callable[[bytes, bytes, Address], None],
        admits: Callable[[bytes, Address | None], bool],
        wide: Wide,
    ) -> None:
        self._identity = identity
        self._engine = engine
        self._links = links
        self._emit = emit
        self._admits = admits
        self._wide = wide
        self._signature = identity.sign(hello.card_digest(engine.certificate))
        self._secret = os.urandom(32)
        self._pending: dict[bytes, Handshake] = {}  # by peer

    def knock(self, peer: bytes, addresses: Iterable[Address], now_ns: int) -> None:
        nonce = self._tokens(now_ns, b"knock", peer)[0]
        packet = hello.knock(self._identity.public, peer, nonce, self._newest_tag(peer), self._wide.port)
        for address in addresses:
            self._emit(peer, packet, address)

    def receive(
        self, packet: bytes, source: Address, now_ns: int, tags: Container[bytes]
    ) -> tuple[Connection | None, Connection | None]:
        """Take a hello. Returns the connection that it began and the unfinished one that this replaces."""
        message, made = hello.decode(packet), None
        if message is None or not self._admits(message.sender, None):
            return None, None
        if isinstance(message, Knock):
            self._answer(message, source, now_ns, tags)
        elif isinstance(message, Card):
            made = self._dial(message, source, now_ns)
        elif message.tag not in tags and message.tag not in (hello.HELLO, NO_TAG):
            made = self._accept(message, source, now_ns)
        if made is None:
            return None, None
        old = self._pending.pop(message.sender, None)
        self._pending[message.sender] = made
        return made.connection, old.connection if old else None

    def advance(self, connection: Connection, frames: list[bytes]) -> Handshake | None:
        """The handshake, once it is complete: then it has used the first frame. Raises BrokenLinkError."""
        handshake = self._pending[connection.peer]
        if handshake.dialled and connection.is_secure and not handshake.secret:
            handshake.secret = os.urandom(_SECRET_BYTES)
            connection.send_on_stream(self._identity.sign(handshake.proof_digest) + handshake.secret)
            connection.max_frame_bytes = MAX_FRAME_BYTES  # frames may follow the welcome in one packet
        if not frames or not connection.is_secure:
            return None
        if not handshake.dialled:
            signature, handshake.secret = frames[0][:SIGNATURE_BYTES], frames[0][SIGNATURE_BYTES:]
            if recover(handshake.proof_digest, signature) != connection.peer:
                raise BrokenLinkError("the dialler did not prove its key")
            connection.send_on_stream(b"")  # the welcome
        return self._pending.pop(connection.peer)

    def abandon(self, connection: Connection) -> None:
        handshake = self._pending.get(connection.peer)
        if handshake is not None and handshake.connection is connection:
            del self._pending[connection.peer]

    def expire(self, now_ns: int) -> list[Connection]:
        return [each.connection for each in self._pending.values() if now_ns - each.since_ns > TIMEOUT_NS]

    def _answer(self, knock: Knock, source: Address, now_ns: int, tags: Container[bytes]) -> None:
        key = self._identity.public
        if knock.receiver in (key, b""):
            cookie = self._cookies(knock.sender, source, now_ns)[0]
            certificate, knows_tag = self._engine.certificate, knock.tag in tags
            is_wide = self._wide.bytes_for(source, is_offered=knock.port == source[1]) > 0
            card = Card(key, knock.nonce, knock.tag, knows_tag, cookie, certificate, self._signature, is_wide)
            self._emit(knock.sender, hello.encode(card), source)

    def _dial(self, card: Card, source: Address, now_ns: int) -> Handshake | None:
        peer = card.sender
        if card.knows_tag or card.tag != self._newest_tag(peer):
            return None
        if card.nonce not in self._tokens(now_ns, b"knock", peer):
            return None
        if recover(hello.card_digest(card.certificate), card.signature) != peer:
            return None
        wide_bytes = self._wide.bytes_for(source, is_offered=card.is_wide)
        quic = self._engine.client(card.certificate, wide_bytes)
        process, tag = sha256(self._engine.certificate).digest(), os.urandom(TAG_BYTES)
        connection_id = quic.original_destination_connection_id
        dial = Dial(self._identity.public, process, tag, card.cookie, connection_id, b"", wide_bytes > 0)
        dial.signature = self._identity.sign(hello.dial_digest(card.certificate, dial))
        self._emit(peer, hello.encode(dial), source)
        quic.connect(NOWHERE, now_ns * 1e-9)
        connection = wrap(self._engine, quic, peer, tag, source, now_ns)
        connection.is_wide = dial.is_wide
        proof_digest = hello.proof_digest(peer, card.certificate, dial)
        return Handshake(connection, True, sha256(card.certificate).digest(), proof_digest, now_ns)

    def _accept(self, dial: Dial, source: Address, now_ns: int) -> Handshake | None:
        peer, key, certificate = dial.sender, self._identity.public, self._engine.certificate
        mine = self._pending.get(peer)
        if mine and mine.dialled and mine.process == dial.process and key < peer:
            return None  # both dialled at once, and the lower key's dial stands
        if dial.cookie not in self._cookies(peer, source, now_ns) or not self._admits(peer, source):
            return None
        if recover(hello.dial_digest(certificate, dial), dial.signature) != peer:
            return None
        if mine is None and len(self._pending) >= MAX_PENDING:
            return None
        wide_bytes = self._wide.bytes_for(source, is_offered=dial.is_wide)
        quic = self._engine.server(dial.connection_id, wide_bytes)
        connection = wrap(self._engine, quic, peer, dial.tag, source, now_ns)
        connection.is_wide = wide_bytes > 0
        return Handshake(connection, False, dial.process, hello.proof_digest(key, certificate, dial), now_ns)

    def _newest_tag(self, peer: bytes) -> bytes:
        connection = self._pending[peer].connection if peer in self._pending else self._links.get(peer)
        return NO_TAG if connection is None else connection.tag

    def _cookies(self, peer: bytes, source: Address, now_ns: int) -> list[bytes]:
        return self._tokens(now_ns, b"cookie", peer + repr(source).encode())

    def _tokens(self, now_ns: int, purpose: bytes, subject: bytes) -> list[bytes]:
        """Values that only this process can work out: the current one, and the one before."""
        period = now_ns // COOKIE_NS
        return [
            blake2b(b"%d " % each + subject, key=self._secret, person=purpose, digest_size=8).digest()
            for each in (period, period - 1)
        ]
