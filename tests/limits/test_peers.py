"""A member sends more than a node's memory holds. Each of these runs in a capped process of its own."""

from pathlib import Path

import pytest

from meshnode.dag.wire import MAX_PAYLOAD_BYTES, WireEvent
from meshnode.gossip.mail import encode_part
from meshnode.session import frames
from meshnode.sim import Match
from meshnode.sim.dishonest import Cheat
from tests.fuzz.matches import assert_play_goes_on
from tests.limits.capped import MEMORY_BYTES, capped, needs_caps, run

BULK = bytes(MAX_PAYLOAD_BYTES)


def orphans(cheat, number):
    return WireEvent(cheat.epoch.gossip.tag, 3, 0, (0, 0, 0, 10**6 + number), bytes(64), BULK)


def events_of_an_unknown_epoch(cheat, number):
    return WireEvent(number, 3, 0, (0, 0, 0, 0), bytes(64), BULK)


def forks(cheat, number):
    first = cheat.epoch.gossip.graph.chains[3][0]
    return cheat.sibling(cheat.epoch, first, timestamp_ns=number, payload=BULK)


def records_that_nobody_asked_for(cheat, number):
    return frames.Chunk([frames.Segment(number, [BULK], None)])


def flood(make):
    match = Match(4, nodes={3: Cheat}, tick_rate=10)
    match.run_until(tick=1)
    host = match.hosts[0]
    for number in range(MEMORY_BYTES // len(BULK) + 1):
        frame = encode_part([make(match[3].engine, number)])
        host.endpoint.receive(match.keys[3], frame, host.local_ns(match.now_ns))
    assert_play_goes_on(match, [0, 1, 2])


@needs_caps
@pytest.mark.parametrize("make", [orphans, events_of_an_unknown_epoch, forks, records_that_nobody_asked_for])
def test_a_flood_from_a_member_is_not_kept(make):
    command = capped(f"from tests.limits.test_peers import *; flood({make.__name__})")
    result = run(*command, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
