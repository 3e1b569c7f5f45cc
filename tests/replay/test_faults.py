"""Every honest process records, in simulated matches that go wrong."""

import pytest

from meshnode.replay.recorder import Recorder
from meshnode.replay.recording import Recording
from meshnode.replay.verdict import verify
from meshnode.sim import Match
from meshnode.sim.chain import ChainTrial
from meshnode.sim.trial import Trial
from meshnode.trust.checkpoint import Checkpoint


def record(match, index, folder):
    recorder = Recorder(folder / f"{len(list(folder.iterdir()))}", match.identities[index])
    match[index].observers.append(lambda event: recorder.take([event]))
    return recorder


def run_recorded(kind, seed, folder):
    recorders = {}

    class Recorded(kind):
        def _watch(self):
            super()._watch()
            for index, player in self.match.players.items():
                if player in self.transcripts and player not in recorders:
                    recorders[player] = record(self.match, index, folder)

    trial = Recorded(seed)
    trial.run()
    for player in recorders.keys() & trial.match.running:
        player.leave()
    trial.match.run_for(5)
    for player, recorder in recorders.items():
        recorder.close()
        if not player.started:
            continue
        transcript = trial.transcripts[player]
        with recorder.path.open("rb") as file:
            recording = Recording(file)
            kept = [event.record for event in recording.walk() if not isinstance(event, Checkpoint)]
        assert kept == transcript.records[: transcript.checkpointed]
        assert (recording.end is None) == (player.ended is None)


@pytest.mark.parametrize("kind", [Trial, ChainTrial])
@pytest.mark.parametrize("seed", range(2))
def test_each_recording_holds_all_that_was_checkpointed(tmp_path, kind, seed):
    run_recorded(kind, seed, tmp_path)


def test_a_player_left_out_by_a_handover_keeps_what_stands(tmp_path):
    match = Match(3, tick_rate=20, delay_ms=10, drop_timeout_ms=700)
    recorders = [record(match, index, tmp_path) for index in range(3)]
    match.run_until(tick=40)
    match.partition([2])
    match.run_until(lambda: match[0].tick > 80)
    match[2].leave()
    match.run_until(lambda: match[2].ended)
    match[0].leave()
    match.run_until(lambda: match[0].ended)
    for recorder in recorders:
        recorder.close()
    stayed, left_out = verify(recorders[0].path), verify(recorders[2].path)
    assert (stayed.complete, stayed.ticks, stayed.vouched_by) == (True, match[0].tick + 1, [0, 1])
    assert left_out.complete and 20 < left_out.ticks <= match[2].ended.last_tick + 1
    assert left_out.hash == match[0].ticks[left_out.ticks - 1].hash.hex()
