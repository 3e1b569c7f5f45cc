"""A reader written from docs/wire.md alone checks what simulated nodes send."""

import struct
from hashlib import sha256

from blake3 import blake3
from coincurve import PublicKey
from msgspec.msgpack import decode, encode
from nacl.signing import VerifyKey

from meshnode.sim import Match


def tagged(tag, *parts):
    parts = (f"meshnode/{tag}".encode(), *parts)
    return sha256(b"".join(struct.pack("<I", len(part)) + part for part in parts)).digest()


def signer(digest, signature):
    return PublicKey.from_signature_and_message(signature, digest, hasher=None).format()


def test_events_records_and_checkpoints_are_as_described():
    match, parts = Match(3, late_players=1, tick_rate=10), []
    match.network.scheduler = lambda sender, receiver, frame: parts.extend(decode(frame)) or 0
    match[0].send(b"hi")
    match[1].send(bytes(5000))
    match.run_until(tick=8)
    match.join(3)
    match.run_until(tick=12)

    genesis, signatures = next(part[1] for part in parts if part[0] == 11)
    (_, keys, founders), event_keys, _ = genesis
    session = tagged("session", encode(genesis))
    assert [signer(tagged("founding", session), each) for each in signatures] == keys[:founders]

    epoch, hashes, items = tagged("epoch", session, session), {}, []
    for part in parts:
        if part[:2] == [0, int.from_bytes(epoch[:2], "little") & ~7]:
            member, time, base, offsets, signature, payload, commitment, reveal = [*part, *[b""] * 3][2:10]
            parents = [offset and base + offset for offset in offsets]
            named = [hashes[each, number - 1] for each, number in enumerate(parents) if number]
            header = struct.pack(
                "<BQBBBI", member, time, len(named), len(reveal), len(commitment), len(payload)
            )
            body = blake3(payload).digest() if len(payload) > 4096 else payload
            content = sha256(b"".join([header, *named, reveal, commitment, body])).digest()
            message = epoch + struct.pack("<I", parents[member]) + content
            VerifyKey(event_keys[member]).verify(message, signature)
            hashes[member, parents[member]] = sha256(signature + message).digest()
            items += decode(payload)[1] if payload else []
    assert [1, struct.pack("<II", 1, 2) + b"hi"] in items and [0, 0, True, b""] in items

    _, records, (statement, signatures, _) = next(part[1][0] for part in parts if part[0] == 9 and part[1])
    chained = tagged("chain", session)
    for record in records:
        chained = sha256(chained + record).digest()
    roster = [[seat, keys[seat], event_keys[seat]] for seat in range(founders)]
    assert statement[:5] == [session, 0, tagged("roster", encode(roster)), session, len(records)]
    assert statement[6] == chained
    assert {signer(tagged("checkpoint", encode(statement)), each) for each in signatures} == set(keys[:3])
    seed = sha256(b"meshnode/seed" + tagged("span", session)[:16] + struct.pack("<Q", 5)).digest()
    assert match[0].ticks[5].seed == seed
