import errno
import os
import subprocess
import sys
import threading
import tracemalloc

import pytest

from meshnode.replay import ReplayError, blocks, container, recorder
from meshnode.replay.recorder import Recorder
from meshnode.replay.verdict import verify
from meshnode.ticks.notices import Problem
from meshnode.trust.identity import Identity
from tests.replay.matches import Script, tally_match


def test_an_existing_file_is_never_replaced(tmp_path):
    (path := tmp_path / "mine").write_text("precious")
    with pytest.raises(ReplayError, match="mine exists"):
        Recorder(path, Identity())
    assert path.read_text() == "precious"


def test_a_missing_folder_is_refused_at_once(tmp_path):
    with pytest.raises(ReplayError, match=r"nowhere.*cannot record here"):
        Recorder(tmp_path / "nowhere" / "r", Identity())


def test_a_match_that_never_starts_leaves_no_file(tmp_path):
    Recorder(tmp_path / "r", Identity()).close()
    assert not list(tmp_path.iterdir())


def test_packing_shrinks_the_file_and_leaves_nothing_else(tmp_path):
    script = tally_match(ticks=600)
    unpacked = script.record(tmp_path / "unpacked").stat()
    packed = script.leave().record(tmp_path / "packed").stat()
    assert packed.st_size < unpacked.st_size / 3 and packed.st_mode == unpacked.st_mode
    assert len(list(tmp_path.iterdir())) == 2


def test_a_stalled_match_is_complete_up_to_its_last_checkpoint(tmp_path):
    verdict = verify(tally_match(ticks=100).end("stalled").record(tmp_path / "r"))
    assert (verdict.valid, verdict.complete, verdict.ticks, verdict.ended) == (True, True, 90, "stalled")


def test_ticks_that_do_not_stand_are_left_out(tmp_path):
    verdict = verify(tally_match(3, 100).end("left out", last_tick=70).record(tmp_path / "r"))
    assert (verdict.valid, verdict.ticks) == (True, 60)


def test_a_checkpoint_may_come_after_later_ticks(tmp_path):
    script = tally_match(ticks=30)
    checkpoint = script.events.pop()
    script.play([None] * 20).events.append(checkpoint)
    assert verify(script.record(tmp_path / "open")).ticks == 30
    assert verify(script.end("stalled").record(tmp_path / "packed")).ticks == 30


def test_a_bad_claim_is_refused_and_spoils_nothing(tmp_path):
    script = tally_match().leave()
    recording = Recorder(tmp_path / "r", script.identities[0])
    for name, value in [("claim", object()), ("claim", "9" * 5000), ("claim_tick", -1)]:
        with pytest.raises(ValueError):
            setattr(recording, name, value)
    recording.names = {script.identities[0].public: "\udcff" + "x" * 1000}
    recording.take(script.events)
    recording.close()
    assert verify(tmp_path / "r").players[0].name == "?" + "x" * 199


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_stops_the_recording_and_keeps_what_is_there(tmp_path):
    program = (
        "import resource, sys; from tests.replay.matches import tally_match;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000));"
        "tally_match(ticks=600).leave().record(sys.argv[1])"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    result = subprocess.run(
        [sys.executable, "-B", "-c", program, tmp_path / "r"], cwd=root, capture_output=True
    )
    assert b"recording stopped: File too large" in result.stderr
    verdict = verify(tmp_path / "r")
    assert verdict.valid and not verdict.complete and 0 < verdict.ticks < 600


def test_a_disk_that_hangs_never_holds_up_the_node(tmp_path, monkeypatch):
    released, write = threading.Event(), container.Writer.rows
    monkeypatch.setattr(container.Writer, "rows", lambda *args: released.wait() and write(*args))
    monkeypatch.setattr(recorder, "MAX_BACKLOG_BYTES", 10_000)
    script = tally_match(ticks=600).leave()
    recording = Recorder(tmp_path / "r", script.identities[0])
    try:
        problems = [problem for event in script.events if (problem := recording.take([event]))]
    finally:
        released.set()
    assert [type(each) for each in problems] == [Problem] and "behind" in problems[0].message
    with pytest.raises(ReplayError, match="recording stopped"):
        recording.close()
    verdict = verify(tmp_path / "r")
    assert verdict.valid and not verdict.complete and 0 < verdict.ticks < 600


def test_with_no_room_to_pack_the_file_is_still_complete(tmp_path, monkeypatch):
    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(blocks, "shrink", fail)
    with pytest.raises(ReplayError, match="signed, but could not be packed: No space"):
        tally_match().leave().record(tmp_path / "r")
    assert [path.name for path in tmp_path.iterdir()] == ["r"]
    assert (verify(tmp_path / "r").complete, verify(tmp_path / "r").ticks) == (True, 100)


def test_verification_takes_no_more_memory_for_a_longer_match(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_WEIGHT_BYTES", 50_000)

    def peak_bytes(ticks):
        path = Script(4).play([None] * ticks).leave().record(tmp_path / str(ticks))
        tracemalloc.start()
        try:
            assert verify(path).ticks == ticks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(1_500) * 1.5 > peak_bytes(12_000)
