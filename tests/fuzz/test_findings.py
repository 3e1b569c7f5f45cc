"""Inputs that once did harm."""

import pytest

from meshnode.ticks.items import Batch, Ready, decode_batch


@pytest.mark.parametrize("depth", [0, 800, 200_000])
def test_a_batch_reads_the_same_however_deep_a_nodes_stack_is(depth):
    surplus = b"\x91" * depth + b"\x00"
    assert decode_batch(b"\x92\x00\x91\x91\x03") == Batch(0, [Ready()])
    assert decode_batch(b"\x93\x00\x91\x91\x03" + surplus) == Batch(0, [])
    assert decode_batch(b"\x92\x00\x91\x92\x03" + surplus) == Batch(0, [])
