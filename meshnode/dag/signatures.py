"""Checks Ed25519 signatures. Nodes must agree on every one, so libsodium's verdict is the only rule.

AWS-LC, which comes inside qh3, takes a third less time, but it also accepts keys and nonces of small order.
So it is asked only where there can be neither, and only its yes is taken.
"""

from functools import lru_cache

from nacl.bindings import crypto_core_ed25519_is_valid_point, crypto_sign_open
from nacl.exceptions import BadSignatureError

try:
    from qh3._hazmat import CryptoError, SignatureError, verify_with_public_key

    HAS_AWS_LC = True
except ImportError:
    HAS_AWS_LC = False

SIGNATURE_BYTES = 64
_KEY_BYTES = 32
_NEUTRAL = (1).to_bytes(32, "little")  # under a key of prime order, the only small nonce that can pass
_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")  # RFC 8410
_TLS_SCHEME = 0x0807

_has_prime_order = lru_cache(maxsize=256)(crypto_core_ed25519_is_valid_point)


@lru_cache(maxsize=512)  # nodes that share a process, as in the simulator, check each signature once
def is_signed_by(event_key: bytes, signed: bytes) -> bool:
    """`signed` is the signature, followed by the bytes that it signs."""
    if len(event_key) != _KEY_BYTES:  # PyNaCl does not check, and libsodium would read past the end
        return False
    if HAS_AWS_LC and _has_prime_order(event_key) and not signed.startswith(_NEUTRAL):
        try:
            signature, message = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
            verify_with_public_key(_DER_PREFIX + event_key, _TLS_SCHEME, message, signature)
        except (CryptoError, SignatureError):
            pass
        else:
            return True
    try:
        crypto_sign_open(signed, event_key)
    except BadSignatureError:
        return False
    return True
