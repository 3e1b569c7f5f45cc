"""The simulator as a game's tests use it."""

import re
from pathlib import Path

import pytest

from meshnode.sim import Match


def test_the_example_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["match"][3].tick >= 180


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": 5}, "loss is a share from 0 to 1, not 5"),
        ({"delay_ms": -1}, "delay_ms must be 0 or more"),
        ({"jitter_ms": float("nan")}, "jitter_ms must be 0 or more"),
        ({"kbit_per_s": 0}, "kbit_per_s must be over 0"),
        ({"lag_ms": 5}, "there is no setting 'lag_ms'"),
        ({"late_players": 64}, "1 to 64 players"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        Match(2, **options)
