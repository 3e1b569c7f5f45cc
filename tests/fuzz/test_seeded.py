import pytest

from tests.fuzz.dice import Dice
from tests.fuzz.targets import TARGETS, seeded


@pytest.mark.parametrize("name", TARGETS)
def test_near_misses_do_no_harm(name):
    target, _, seeds = TARGETS[name]
    for seed in range(seeds):
        try:
            target(Dice(seeded(name, seed)))
        except Exception as error:
            error.add_note(f"target {name}, seed {seed}")
            raise
