"""A player is a secp256k1 key. Signatures are recoverable, so no key travels with them."""

from functools import lru_cache
from hashlib import sha256

import coincurve
from coincurve.utils import GROUP_ORDER_INT

KEY_BYTES = 33
SIGNATURE_BYTES = 65


def tagged_hash(tag: str, *parts: bytes) -> bytes:
    """Hash one kind of statement. Tag and lengths keep it apart from every other kind."""
    framed = [len(part).to_bytes(4, "little") + part for part in (b"meshnode/" + tag.encode(), *parts)]
    return sha256(b"".join(framed)).digest()


class Identity:
    """A secret key, with its public key as 33 compressed bytes."""

    def __init__(self, secret: bytes | None = None) -> None:
        self._key = coincurve.PrivateKey(secret)
        self.public: bytes = self._key.public_key.format()

    @property
    def secret(self) -> bytes:
        return self._key.secret

    def sign(self, digest: bytes) -> bytes:
        """Sign a 32-byte hash, as r || s || recovery id."""
        return self._key.sign_recoverable(digest, hasher=None)


@lru_cache(maxsize=256)  # a vote is checked on arrival, and again in its checkpoint
def recover(digest: bytes, signature: bytes) -> bytes | None:
    """The key that signed `digest`. Damage yields some other key, so always compare the result."""
    if len(signature) != SIGNATURE_BYTES or signature[64] > 1:
        return None
    if int.from_bytes(signature[32:64]) > GROUP_ORDER_INT // 2:  # anyone can negate s
        return None
    try:
        return coincurve.PublicKey.from_signature_and_message(signature, digest, hasher=None).format()
    except ValueError:
        return None
