"""An event, and the signature that fixes it.

The creator signs: the epoch's id (which covers the session), its sequence number, and a hash of all
the rest. So two different signed strings with one prefix prove a fork, to anyone, with no graph.
"""

import struct
from collections.abc import Sequence
from hashlib import sha256

from blake3 import blake3
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from meshnode.dag.signatures import SIGNATURE_BYTES, is_signed_by

REVEAL_BYTES = 16
COMMITMENT_BYTES = 24  # finding two secrets for one takes 2**96 hashes
_PLACE_BYTES = 32 + 4  # the epoch's id and the sequence number
_HEADER = struct.Struct("<BQBBBI")
_LARGE_BYTES = 4096  # past this, BLAKE3 is faster than SHA-256, up to twice and more


class Event:
    __slots__ = (
        "ballot", "commitment", "creator", "depth", "final", "hash", "is_witness", "parents", "payload",
        "pledge", "prior_ballot", "prior_sight", "reveal", "round", "self_parent", "seq", "sight", "signed",
        "timestamp_ns",
    )  # fmt: skip

    # Set by voting. They live here because a side table would cost a lookup per parent.
    round: int
    is_witness: bool
    sight: int
    prior_sight: int
    ballot: int
    prior_ballot: int
    pledge: bytes

    def __init__(
        self,
        creator: int,
        self_parent: "Event | None",
        parents: Sequence["Event"],
        timestamp_ns: int = 0,
        payload: bytes = b"",
    ) -> None:
        """`parents` holds the self-parent too, and is ordered by creator."""
        self.creator = creator
        self.self_parent = self_parent
        self.parents = parents
        self.timestamp_ns = timestamp_ns
        self.payload = payload
        self.seq: int = self_parent.seq + 1 if self_parent else 0
        self.depth = 0  # the longest path down to an event with no parents; set by voting
        self.reveal = self.commitment = self.signed = self.hash = b""
        self.final = False

    def seal(self, signed: bytes) -> None:
        """Attach the signature, followed by the bytes that it signs."""
        self.signed = signed
        self.hash = sha256(signed).digest()


def hashes_of(parents: Sequence[Event]) -> bytes:
    return b"".join([parent.hash for parent in parents])


def signable(
    epoch_id: bytes,
    creator: int,
    seq: int,
    timestamp_us: int,
    parent_hashes: bytes,
    reveal: bytes,
    commitment: bytes,
    payload: bytes,
) -> bytes:
    size = len(payload)
    header = _HEADER.pack(creator, timestamp_us, len(parent_hashes) // 32, len(reveal), len(commitment), size)
    body = blake3(payload).digest() if size > _LARGE_BYTES else payload
    content = sha256(b"".join((header, parent_hashes, reveal, commitment, body)))
    return epoch_id + seq.to_bytes(4, "little") + content.digest()


def commitment_to(secret: bytes) -> bytes:
    return sha256(b"meshnode/commitment" + secret).digest()[:COMMITMENT_BYTES]


class EventKey:
    """The Ed25519 key of one node process. It is never stored, so a restart cannot fork a chain."""

    def __init__(self, seed: bytes) -> None:
        self.public, self._secret = crypto_sign_seed_keypair(seed)

    def sign(self, event: Event, epoch_id: bytes) -> None:
        message = signable(
            epoch_id,
            event.creator,
            event.seq,
            event.timestamp_ns // 1000,
            hashes_of(event.parents),
            event.reveal,
            event.commitment,
            event.payload,
        )
        event.seal(crypto_sign(message, self._secret))


def proves_fork(event_key: bytes, first: bytes, second: bytes) -> bool:
    """Whether these are two events of one key, epoch and sequence number."""
    place = slice(SIGNATURE_BYTES, SIGNATURE_BYTES + _PLACE_BYTES)
    if first == second or first[place] != second[place] or len(first[place]) != _PLACE_BYTES:
        return False
    return is_signed_by(event_key, first) and is_signed_by(event_key, second)
