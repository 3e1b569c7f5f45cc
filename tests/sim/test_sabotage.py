"""The checks of the fault schedules notice a broken protocol."""

import pytest

from simulations.sabotage import SABOTAGES, forked_ballot


@pytest.mark.parametrize("name", SABOTAGES)
def test_a_broken_rule_is_caught(name):
    _, violation = SABOTAGES[name].catch()
    assert violation


def test_the_forked_ballot_does_no_harm_to_the_real_rule():
    assert [check() for check in forked_ballot()] == [None]
