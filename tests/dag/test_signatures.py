"""Nodes with and without ed25519-dalek must agree on every signature, above all on a cheater's."""

from hashlib import sha512
from random import Random

import pytest
from nacl import bindings as sodium
from nacl.exceptions import BadSignatureError

from meshnode.dag import signatures

ORDER = 2**252 + 27742317777372353535851937790883648493
PRIME = 2**255 - 19
NEUTRAL = (1).to_bytes(32, "little")
OF_ORDER_8 = bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")
SMALL = [NEUTRAL]
while len(SMALL) < 8:
    SMALL.append(sodium.crypto_core_ed25519_add(SMALL[-1], OF_ORDER_8))
SMALL_MISSPELT = [number.to_bytes(32, "little") for number in (PRIME, PRIME + 1, 1 + 2**255)]


def point(scalar, small):
    if not scalar:
        return small
    whole = sodium.crypto_scalarmult_ed25519_base_noclamp(scalar.to_bytes(32, "little"))
    return sodium.crypto_core_ed25519_add(whole, small)


def crafted(dice):
    """Signatures by the book, but with any key and nonce: of prime, mixed or small order."""
    for secret in (dice.randrange(ORDER), 0):
        for key in [point(secret, small) for small in SMALL + SMALL_MISSPELT * (not secret)]:
            for nonce in (dice.randrange(ORDER), 0):
                for commitment in [point(nonce, small) for small in SMALL + SMALL_MISSPELT * (not nonce)]:
                    message = dice.randbytes(68)
                    challenge = int.from_bytes(sha512(commitment + key + message).digest(), "little")
                    proof = (nonce + challenge * secret) % ORDER
                    for spelling in (proof, proof + ORDER):
                        yield key, commitment + spelling.to_bytes(32, "little") + message


def libsodium_accepts(key, signed):
    try:
        sodium.crypto_sign_open(signed, key)
    except BadSignatureError:
        return False
    return True


@pytest.mark.parametrize("has_dalek", [True, False])
def test_the_verdict_is_libsodiums(has_dalek, monkeypatch):
    assert signatures.HAS_DALEK
    monkeypatch.setattr(signatures, "HAS_DALEK", has_dalek)
    cases = [case for seed in range(3) for case in crafted(Random(seed))]
    key, signed = cases[0]
    cases += [(key, signed[:length]) for length in range(len(signed))]
    verdicts = [signatures.is_signed_by(*case) for case in cases]
    assert verdicts == [libsodium_accepts(*case) for case in cases]
    assert verdicts[0] and verdicts.count(True) < len(cases) // 10


def test_an_honest_signature_is_checked_once(monkeypatch):
    monkeypatch.delattr(signatures, "crypto_sign_open")
    key, secret = sodium.crypto_sign_keypair()
    assert signatures.is_signed_by(key, sodium.crypto_sign(bytes(68), secret))
