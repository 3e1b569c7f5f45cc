"""Checks Ed25519 signatures. Nodes must agree on every one, so libsodium's verdict is the only rule.

ed25519-dalek, which comes inside qh3, takes a third less time, but it also accepts keys and nonces of small
order. So it is asked only where there can be neither, and only its yes is taken.
"""

from collections.abc import Callable
from functools import lru_cache

from nacl.bindings import crypto_core_ed25519_is_valid_point, crypto_sign_open
from nacl.exceptions import BadSignatureError

try:
    from qh3._hazmat import CryptoError, SignatureError, verify_with_public_key

    HAS_DALEK = True
except ImportError:
    HAS_DALEK = False

SIGNATURE_BYTES = 64
_KEY_BYTES = 32
_NEUTRAL = (1).to_bytes(32, "little")  # under a key of prime order, the only small nonce that can pass
_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")  # RFC 8410
_TLS_SCHEME = 0x0807

SignatureCheck = Callable[[bytes, bytes], bool]


@lru_cache(maxsize=256)
def _for_dalek(event_key: bytes) -> bytes:
    """Empty unless the key has prime order."""
    return _DER_PREFIX + event_key if crypto_core_ed25519_is_valid_point(event_key) else b""


def is_signed_by(event_key: bytes, signed: bytes) -> bool:
    """`signed` is the signature, followed by the bytes that it signs."""
    if len(event_key) != _KEY_BYTES:  # PyNaCl does not check, and libsodium would read past the end
        return False
    if HAS_DALEK and (key := _for_dalek(event_key)) and not signed.startswith(_NEUTRAL):
        try:
            verify_with_public_key(key, _TLS_SCHEME, signed[SIGNATURE_BYTES:], signed[:SIGNATURE_BYTES])
        except (CryptoError, SignatureError):
            pass
        else:
            return True
    try:
        crypto_sign_open(signed, event_key)
    except BadSignatureError:
        return False
    return True
