"""The published vectors: this release still reads them, and they follow the formulas to the byte."""

import struct
from hashlib import sha256

import coincurve
import msgspec
import pytest

from meshnode.relayfallback.chain.follower import Follower
from meshnode.relayfallback.chain.links import encode, sign_input
from meshnode.ticks.records import encode_record
from meshnode.ticks.stream import Final
from tests.relayfallback.chain.recorded import VECTORS, Recorded


def signer(digest, signature):
    return coincurve.PublicKey.from_signature_and_message(signature, digest, hasher=None).format()


@pytest.mark.parametrize("name", VECTORS)
def test_each_link_gives_the_published_values(name):
    match = Recorded(name)
    assert match.session.hex() == match.vectors["session"]
    follower = Follower(match.genesis, match.rules)
    for link, expected in zip(match.links, match.vectors["links"], strict=True):
        header, extras = follower.verifier.open(link)
        events = follower.follow(link, header, extras)
        assert expected == {
            "link": encode(link).hex(),
            "inputs_hash": header.inputs_hash.hex(),
            "signed": header.digest(match.session).hex(),
            "records": [encode_record(event.record).hex() for event in events if isinstance(event, Final)],
            "hash": follower.stream.point.hash.hex(),
            "beacon": follower.beacon.value.hex(),
            **({"seed": follower.stream.seed(link.number).hex()} if header.is_tick else {}),
            **({"statement": encode(follower.asked).hex()} if extras.ask else {}),
        }
    assert follower.tip.end == "every player has left"


def test_ticks_and_inputs_are_signed_by_the_documented_formulas():
    match = Recorded()
    roster, previous, checked = [0, 1, 2], bytes(65), 0
    for entry in match.vectors["links"]:
        number, inputs, extras, named_previous, signature = msgspec.msgpack.decode(
            bytes.fromhex(entry["link"])
        )
        assert named_previous == previous
        joined, left = msgspec.msgpack.decode(extras)[5:7]
        roster = sorted({*roster, *joined} - set(left))
        if inputs is not None:
            tick = struct.pack("<I", number)
            inputs_hash = sha256(
                b"".join(struct.pack("<I", len(each)) + each for each in inputs) + extras
            ).digest()
            assert (
                signer(sha256(match.session + tick + inputs_hash + previous).digest(), signature)
                == match.relay.public
            )
            for seat, message in zip(roster, inputs, strict=True):
                if message:
                    payload = message[6:-65]
                    assert message[:6] == tick + struct.pack("<H", len(payload))
                    assert (
                        signer(sha256(match.session + tick + payload).digest(), message[-65:])
                        == match.players[seat].public
                    )
                    assert sign_input(match.players[seat], match.session, number, payload) == message
                    checked += 1
        previous = signature
    assert checked > 50
