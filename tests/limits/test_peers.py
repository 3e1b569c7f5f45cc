"""A member sends more than a node's memory holds, or than it can work through in time."""

from pathlib import Path

import pytest

from meshnode.dag.wire import MAX_PAYLOAD_BYTES, WireEvent
from meshnode.gossip.mail import encode_part
from meshnode.session import frames, membership
from meshnode.session.membership import MAX_SIGNED_ITEMS
from meshnode.sim import Match
from meshnode.sim.dishonest import Cheat
from meshnode.ticks import items
from meshnode.ticks.records import pack_messages
from tests.fuzz.matches import assert_play_goes_on
from tests.limits.capped import MEMORY_BYTES, capped, needs_caps, run

BULK = bytes(MAX_PAYLOAD_BYTES)


def orphans(cheat, number):
    return WireEvent(cheat.epoch.gossip.tag, 3, 0, 0, (0, 0, 0, 10**6 + number), bytes(64), BULK)


def events_of_an_unknown_epoch(cheat, number):
    return WireEvent(number, 3, 0, 0, (0, 0, 0, 0), bytes(64), BULK)


def forks(cheat, number):
    first = cheat.epoch.gossip.graph.chains[3][0]
    return cheat.sibling(cheat.epoch, first, timestamp_ns=1000 * number, payload=BULK)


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


def sign_many(match, batch, events):
    """The cheat says `batch` in each of so many events, past its outbox."""
    cheat, now_ns = match[3].engine, match.hosts[3].local_ns(match.now_ns)
    first = cheat.outbox.take().first
    for number in range(events):
        payload = items.encode_batch(items.Batch(first + number * len(batch), batch))
        cheat.epoch.create(payload, now_ns - cheat.around.clock.start_ns, now_ns)
    assert_play_goes_on(match, [0, 1, 2])


def test_a_round_takes_no_more_messages_from_a_member_than_its_window_allows():
    match = Match(4, nodes={3: Cheat}, tick_rate=10)
    match.run_until(tick=1)
    sign_many(match, [items.Post(pack_messages([b""] * 500_000))], 2)
    assert [message.data for message in match[0].messages] == [b"still here"]


def test_a_full_outbox_is_within_the_quota():
    match = Match(1, tick_rate=10, window_kib=16)
    match[0].send(*[b""] * 2048)
    with pytest.raises(ValueError, match="65536 requests"):
        while True:
            match[0].ready()
    match.run_until(lambda: match[0].engine.outbox.is_empty and match[0].tick > 0, timeout_s=1)
    assert len(match[0].messages) == 2048


def test_a_member_cannot_make_the_others_check_signatures_without_end(monkeypatch):
    checked = []
    monkeypatch.setattr(membership, "recover", lambda digest, signature: checked.append(digest))
    match = Match(4, nodes={3: Cheat}, tick_rate=10)
    match.run_until(tick=1)
    sign_many(match, [items.Join(0, match.keys[3], bytes(32), bytes(65))] * 1024, 3)
    assert len(checked) == 4 * MAX_SIGNED_ITEMS
