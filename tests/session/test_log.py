"""The stream on disk, when there is no room for it."""

import random
import subprocess
import sys

import pytest

from meshnode.session.frames import Segment
from meshnode.session.log import CHUNK_BYTES, RELEASE_BYTES, StreamLog
from meshnode.session.node import Node
from meshnode.sim import Match

FILL_THE_DISK = """
import os, resource, signal
from meshnode.session.frames import Segment
from meshnode.session.log import StreamLog

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
log = StreamLog()
for position in range(600):
    newest = Segment(position, [os.urandom((100, 5000, 200_000)[position % 3])], None)
    log.append(newest)
    log.read(0)
assert log.read(position) == [newest] and log.read(0)[0].first > 0
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a limit on the size of files")
def test_a_full_disk_costs_only_old_records():
    assert subprocess.run([sys.executable, "-c", FILL_THE_DISK]).returncode == 0


@pytest.mark.parametrize("ring_bytes", [1, 700, 20_000])
def test_past_its_limit_the_log_keeps_the_newest_records_whole(ring_bytes):
    chance, log, segments = random.Random(ring_bytes), StreamLog(ring_bytes), []
    for position in range(400):
        segments.append(Segment(position, [chance.randbytes(chance.choice([1, 90, 1000]))], None))
        log.append(segments[-1])
        kept = log.read(0)
        assert kept == segments[-len(kept) :]
    assert ring_bytes - 3000 < sum(len(each.records[0]) + 9 for each in kept) < ring_bytes + 2000


def test_records_that_have_left_memory_are_read_back_whole():
    chance, log = random.Random(0), StreamLog()
    segments = [
        Segment(at, [chance.randbytes(CHUNK_BYTES)], None) for at in range(4 * RELEASE_BYTES // CHUNK_BYTES)
    ]
    for segment in segments:
        log.append(segment)
    log._releaser.join()
    assert [log.read(each.first)[0] for each in segments] == segments


def test_a_joiner_that_could_not_keep_the_match_so_far_says_so_and_skips_nothing():
    def forgetful(*arguments, **options):
        return Node(*arguments, log=StreamLog(max_bytes=500), **options)

    match = Match(2, strangers=1, nodes={2: forgetful})
    match.run_until(tick=120)
    match.join(2)
    with pytest.raises(OSError, match="does not fit"):
        match.run_for(10)
    assert not match[2].ticks
