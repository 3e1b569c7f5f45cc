"""The three packets that come before QUIC. They also punch holes in NATs.

    Knock   "I am A. Are you B?"           costs B one look-up, and nothing more if A is not admitted
    Card    "Here is my certificate."      signed once per process; no larger than the knock; B keeps nothing
    Dial    "Expect QUIC under this tag."  returns the card's cookie, which proves A's address, and is signed

A then connects, pinning the certificate, and inside the connection signs it together with the cookie and
the tag. So B is proved by TLS and A by that signature, which only the certificate's holder ever sees.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import Digest, PublicKey

TAG_BYTES = 8  # every packet opens with the tag of its connection, or with HELLO
HELLO = b"meshnod1"
NO_TAG = bytes(TAG_BYTES)
KNOCK_BYTES = 512

Token = Annotated[bytes, Meta(min_length=8, max_length=8)]


class Knock(Struct, tag=0, array_like=True):
    sender: PublicKey
    receiver: bytes  # empty to ask whoever is there
    nonce: Token
    tag: Token  # of the sender's newest connection to the receiver
    port: int  # the sender's own, if it takes wide packets; or 0
    padding: bytes


class Card(Struct, tag=1, array_like=True):
    sender: PublicKey
    nonce: Token
    tag: Token
    knows_tag: bool  # false after a restart, or if the dial was lost
    cookie: Token
    certificate: bytes
    signature: bytes
    is_wide: bool  # the knock came from that port on loopback, and this end takes wide packets too


class Dial(Struct, tag=2, array_like=True):
    sender: PublicKey
    process: Digest  # the hash of the sender's own certificate, which a restart changes
    tag: Token
    cookie: Token
    connection_id: Token
    signature: bytes
    is_wide: bool


_decode = msgspec.msgpack.Decoder(Knock | Card | Dial).decode


def encode(hello: Knock | Card | Dial) -> bytes:
    return HELLO + msgspec.msgpack.encode(hello)


def decode(packet: bytes) -> Knock | Card | Dial | None:
    try:
        hello: Knock | Card | Dial = _decode(packet[TAG_BYTES:])
    except (msgspec.DecodeError, RecursionError):
        return None
    return None if isinstance(hello, Knock) and len(packet) < KNOCK_BYTES else hello


def knock(sender: bytes, receiver: bytes, nonce: bytes, tag: bytes = NO_TAG, port: int = 0) -> bytes:
    """Padded, so that the answer to a forged address is never the larger packet."""
    bare = len(encode(Knock(sender, receiver, nonce, tag, port, b"")))
    return encode(Knock(sender, receiver, nonce, tag, port, bytes(KNOCK_BYTES - bare)))


def card_digest(certificate: bytes) -> bytes:
    return tagged_hash("link-certificate", certificate)


def dial_digest(certificate: bytes, dial: Dial) -> bytes:
    return tagged_hash("link-dial", certificate, dial.process, dial.tag, dial.cookie, dial.connection_id)


def proof_digest(listener: bytes, certificate: bytes, dial: Dial) -> bytes:
    return tagged_hash("link-proof", listener, certificate, dial.tag, dial.cookie)
