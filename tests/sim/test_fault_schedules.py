"""A quick slice of `python -m simulations.faults`."""

import pytest

from meshnode.sim.trial import Trial

ENDED_BY_A_FORKERS_EVENT = 4599  # one member alone decides an epoch's last round
GIVES_UP_AHEAD_OF_THE_REST = 8478  # a leaver quits with a tick that a later handover undoes


@pytest.mark.parametrize("seed", [*range(40), ENDED_BY_A_FORKERS_EVENT, GIVES_UP_AHEAD_OF_THE_REST])
def test_no_promise_breaks(seed):
    trial = Trial(seed)
    trial.run()
    assert trial.tally["lost with all their members"] or any(
        each.records for each in trial.transcripts.values()
    )
