import enum
import os
import subprocess
import sys
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshnode.game import Game, GameError, checksum
from meshnode.game import state as states
from meshnode.game.snapshot import read_snapshot, write_snapshot
from meshnode.game.tick import Values


class Suit(enum.Enum):
    HEARTS = "h"


class Spot(NamedTuple):
    x: int
    y: float


class Card(msgspec.Struct):
    suit: Suit


@dataclass(frozen=True, slots=True)
class Weapon:
    damage: int


@dataclass(eq=False)
class Unit:
    name: str
    friends: list = field(default_factory=list)


CLASSES = {kind.__qualname__: kind for kind in (Suit, Spot, Card, Weapon, Unit)}

atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=3)
keys = st.integers() | st.text(max_size=3) | st.tuples(st.integers(), st.booleans())
values = st.recursive(
    atoms | st.sets(keys) | st.frozensets(keys),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=12,
)


def through_json(state):
    return states.rebuild(msgspec.json.decode(msgspec.json.encode(states.export(state))), CLASSES)


@given(values)
def test_copies_and_snapshots_keep_the_checksum(state):
    assert checksum(states.load(states.save(state))) == checksum(through_json(state)) == checksum(state)


def test_different_states_differ():
    different = [0, 0.0, False, None, "", b"", "0", [], (), {}, set(), [[]], ["list"], 2**80, float("inf")]
    different += [{1: 2}, [[1, 2]], Spot(1, 2), (1, 2), Weapon(1), Weapon(2), Fraction(1, 2), Fraction(1, 3)]
    different += [defaultdict(int, a=1), defaultdict(int, a=2), deque([1]), deque([1], 2), range(2), range(3)]
    assert len(set(map(checksum, different))) == len(different)


def test_sharing_and_dict_order_do_not_count():
    shared = [Unit("a")]
    assert checksum([shared, shared]) == checksum([[Unit("a")], [Unit("a")]])
    assert checksum({"a": 1, "b": 2}) == checksum({"b": 2, "a": 1})


@pytest.mark.parametrize("size", [3, 9, 60, 127, 128, 500])
def test_a_part_of_any_size_counts_by_its_value(size):
    def part(last=0):
        return [[*range(size)], (*range(size), last)]

    shared = part()
    assert checksum([shared, shared, shared[0]]) == checksum([part(), part(), part()[0]])
    assert checksum([shared, part(last=1)]) != checksum([shared, shared])
    assert b",499]" in states.as_text([shared, [*range(500)]])


def test_a_part_with_very_many_paths_to_it_is_walked_once():
    def ladder(name):
        units = [Unit(name)]
        for _ in range(60):
            units.append(Unit("", units[-2:]))
        return units[-1]

    assert checksum(ladder("a")) == checksum(through_json(ladder("a"))) != checksum(ladder("b"))
    assert len(states.as_text(ladder("a"))) < 100_000


def test_checksums_are_equal_under_other_hash_seeds():
    code = (
        "from meshnode.game import checksum; names = {'ann', 'bo', 'cy', ('di', 1), frozenset('xyz')};"
        "print(checksum([names, dict.fromkeys(names)]))"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1


def test_a_snapshot_keeps_types_order_sharing_and_cycles():
    ann, bo = Unit("ann"), Unit("bo")
    ann.friends, bo.friends = [bo], [ann]
    rest = [Spot(1, 2.5), Card(Suit.HEARTS), Weapon(3), Counter("aab"), deque([1], 4), bytearray(b"a")]
    state = {"z": {ann, bo}, "a": ann, "rest": rest, "again": rest}
    copy = through_json(state)
    assert list(copy) == list(state) and copy["rest"] == rest and copy["again"] is copy["rest"]
    assert copy["a"].friends[0].friends[0] is copy["a"] and copy["a"] in copy["z"]
    assert checksum(copy) == checksum(state)


def test_snapshots_are_equal_whenever_each_player_last_copied_the_state():
    constants = [(1, 0), Spot(1, 2.0), Weapon(3), Values({"aim": 1}, {"aim": 0, "run": False})]
    never_copied, copied = constants * 2, states.load(states.save(constants)) + constants
    assert states.export(never_copied) == states.export(copied)
    assert through_json(copied) == copied and through_json(copied)[3]["run"] is False


def test_a_web_of_references_hashes_quickly():
    units = [Unit(str(index)) for index in range(40)]
    for unit in units:
        unit.friends = units
    assert checksum(units) == checksum(states.load(states.save(units)))


@pytest.mark.parametrize(
    "tree",
    [
        ["object", "Popen"],
        ["record", "Game", 1],
        ["name", "eval"],
        ["ref", 9],
        ["set", ["list"]],
        [],
        ["int", 1],
    ],
)
def test_a_snapshot_builds_nothing_foreign(tree):
    with pytest.raises(GameError, match="not a state of this game"):
        read_snapshot(Game.load("arena"), msgspec.json.encode({"format": 1, "seats": 2, "state": tree}))


def test_a_state_that_cannot_be_rebuilt_is_not_offered():
    assert write_snapshot(Game.load("arena"), [Fraction(1, 2)], 2) is None


def test_a_state_that_is_not_data_is_explained():
    for attempt in (states.save, checksum):
        with pytest.raises(GameError, match="plain data"):
            attempt([(each for each in ())])
