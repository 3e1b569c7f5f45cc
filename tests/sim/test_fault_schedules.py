"""A quick slice of `python -m simulations.faults`."""

import pytest

from meshnode.sim.trial import Trial


@pytest.mark.parametrize("seed", range(40))
def test_no_promise_breaks(seed):
    trial = Trial(seed)
    trial.run()
    assert trial.tally["lost with all their members"] or any(
        each.records for each in trial.transcripts.values()
    )
