import struct
from collections import Counter

import pytest

from meshnode.game import Random


def test_it_is_xoshiro128_star_star():
    """The reference implementation's first outputs from the state 1, 2, 3, 4."""
    rng = Random(struct.pack("<4I", 1, 2, 3, 4))
    expected = [11520, 0, 5927040, 70819200, 2031721883, 1637235492, 1287239034, 3734860849]
    assert [rng.next_u32() for _ in expected] == expected


def test_derived_numbers_follow_the_documented_recipes():
    seed = bytes(range(32))
    words, rng = Random(seed), Random(seed)
    assert rng.random() == ((words.next_u32() >> 5) * 2**26 + (words.next_u32() >> 6)) / 2**53
    assert rng.randrange(10, 20) == 10 + words.next_u32() % 10
    assert rng.choice("abc") == "abc"[words.next_u32() % 3]
    assert rng.randrange(2**64) == words.next_u32() << 32 | words.next_u32()


def test_ranges_and_shuffles_are_even():
    rng = Random(bytes(range(16)))
    assert {rng.randrange(10, 0, -3) for _ in range(99)} == {10, 7, 4, 1}
    assert {rng.randint(1, 3) for _ in range(99)} == {1, 2, 3}
    assert sorted(rng.sample("abc", 3)) == list("abc")
    assert 900 < sum(rng.below(3 << 30) < 1 << 30 for _ in range(3000)) < 1100
    orders = Counter()
    for _ in range(3000):
        rng.shuffle(items := [0, 1, 2])
        orders[tuple(items)] += 1
    assert len(orders) == 6 and min(orders.values()) > 430


def test_an_empty_range_is_refused():
    with pytest.raises(ValueError, match="nothing to choose"):
        Random(bytes(range(16))).choice([])
