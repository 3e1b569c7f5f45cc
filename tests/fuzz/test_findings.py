"""Inputs that once did harm, and what the libraries must refuse for nodes to agree."""

import pytest

from meshnode.dag.event import Event, EventKey
from meshnode.dag.signatures import is_signed_by
from meshnode.session.frames import decode_frame
from meshnode.ticks.items import Batch, Ready, decode_batch, peek_items


@pytest.mark.parametrize("depth", [0, 800, 200_000])
def test_a_batch_reads_the_same_however_deep_a_nodes_stack_is(depth):
    surplus = b"\x91" * depth + b"\x00"
    assert decode_batch(b"\x92\x00\x91\x91\x03") == Batch(0, [Ready()])
    assert decode_batch(b"\x93\x00\x91\x91\x03" + surplus) == Batch(0, [])
    assert decode_batch(b"\x92\x00\x91\x92\x03" + surplus) == Batch(0, [])
    assert peek_items(b"\x92\x00\x91\x91\x03") == [Ready()]
    assert not peek_items(b"\x93\x00\x91\x91\x03" + surplus)


def test_only_the_signer_can_make_a_signature_that_passes():
    key, event = EventKey(bytes(32)), Event(0, None, [])
    key.sign(event, bytes(32))
    signed, order = event.signed, 2**252 + 27742317777372353535851937790883648493
    assert is_signed_by(key.public, signed)
    assert not any(is_signed_by(wrong, signed) for wrong in (b"", key.public[:31], key.public + b"x"))
    # Anyone can add the group's order to s, and a second valid signature would prove a fork.
    s = int.from_bytes(signed[32:64], "little") + order
    assert not is_signed_by(key.public, signed[:32] + s.to_bytes(32, "little") + signed[64:])
    neutral = (1).to_bytes(32, "little")  # under this key, one signature fits every message
    assert not is_signed_by(neutral, neutral + bytes(32) + signed[64:])


def test_a_length_that_the_frame_cannot_hold_allocates_nothing():
    with pytest.raises(ValueError, match="truncated"):
        decode_frame(b"\x91\x92\x09\xdd\xff\xff\xff\xff")
