"""A game on the chain gets what it would from the mesh."""

import json
from collections import Counter

import pytest

from meshnode.relayfallback.chain.frames import DATAGRAM_BYTES
from meshnode.sim.chain import ChainMatch
from meshnode.ticks.notices import Clock, Desync, Paused, Provisional, Seed, Status, Waiting
from meshnode.ticks.records import FRESH, MISSING, REPEATED
from meshnode.ticks.stream import Tick
from meshnode.units import SECOND_NS

SCHEMA = json.dumps(
    {
        "controls": [{"name": "jump", "type": "bool"}],
        "commands": [{"name": "buy", "args": [{"name": "n", "type": "uint16"}]}],
    }
)


def overhear(player):
    events = []
    player.observers.append(events.append)
    return events


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]


def test_inputs_land_on_their_tick_and_are_shown_before_it_is_final():
    match = ChainMatch(3, delay_ms=20, schema=SCHEMA)
    events = overhear(match[1])
    match[0].input({"jump": True}, tick=5)
    match.run_until(tick=10)
    match.assert_agreed()
    assert match[1].started.mode == "relay"
    assert [tick.record.statuses[0] for tick in match[1].ticks[4:7]] == [REPEATED, FRESH, REPEATED]
    assert [tick.record.payloads[0] for tick in match[1].ticks[4:7]] == [b"", b"\0\1\1", b"\0\1\1"]
    for tick in match[1].ticks:
        shown = of_kind(Provisional, events[: events.index(tick)])
        assert sorted((each.player, each.payload) for each in shown if each.tick == tick.number) == list(
            enumerate(tick.record.payloads)
        )
    assert len(of_kind(Clock, events)) > 10


def test_a_tick_is_final_one_round_trip_after_its_inputs():
    match = ChainMatch(4, delay_ms=25)
    sent_ns, waits_ns = {}, []

    def time(event):
        if isinstance(event, Provisional) and event.player == 0:
            sent_ns[event.tick] = match.now_ns
        elif isinstance(event, Tick):
            waits_ns.append(match.now_ns - sent_ns[event.number])

    match[0].observers.append(time)
    match.run_until(tick=60)
    assert 50e6 <= min(waits_ns) <= max(waits_ns) < 52e6


def test_seeds_are_known_a_second_ahead_and_depend_on_the_players_secrets():
    keys = []
    for restart in (False, True):
        match = ChainMatch(2, tick_rate=10, delay_ms=10)
        if restart:  # the same session, with other secrets
            match.run_for(0.001)
            match.restart(1)
        events = overhear(match[0])
        match.run_until(tick=55)
        for tick in match[0].ticks[10:]:
            assert events.index(Seed(tick.number, tick.seed)) < events.index(match[0].ticks[tick.number - 9])
        keys.append([tick.record.span_key for tick in match[0].ticks if tick.record.span_key])
        assert match[0].started.charter == match[1].started.charter
    assert len({*keys[0], *keys[1]}) == 6


def test_every_seat_leads_the_order_equally_however_near_the_relay_it_is():
    match = ChainMatch(3, delay_ms=30)
    match.set_link(0, delay_ms=1)
    match.run_until(tick=60)
    assert Counter(tick.record.order[0] for tick in match[0].ticks[:60]) == {0: 20, 1: 20, 2: 20}


@pytest.mark.parametrize("tick_rate", [0, 1, 30])
def test_messages_and_draws_arrive_once_and_in_order_through_loss(tick_rate):
    match = ChainMatch(
        3, tick_rate=tick_rate, delay_ms=15, jitter_ms=10, loss=0.1, duplication=0.1, reordering=0.1
    )
    sizes = [0, 1, 1 << 20, 2000, *range(40), 1 << 20]
    for size in sizes:
        match[0].send(bytes(size))
        match[1].send(b"%d" % size)
        match[size % 3].draw(f"loot {size % 5}")
        match.run_for(0.02)
    match.run_until(
        lambda: all(len(each.messages) == 2 * len(sizes) and len(each.draws) == 5 for each in match)
    )
    match.assert_agreed()
    messages = match[2].messages
    assert [len(each.data) for each in messages if each.sender == 0] == sizes
    assert [int(each.data) for each in messages if each.sender == 1] == sizes
    assert [each.time_ns for each in messages] == sorted(each.time_ns for each in messages)
    assert len({draw.value for draw in match[2].draws}) == 5


def test_a_draw_does_not_wait_for_a_dead_player_to_be_dropped():
    match = ChainMatch(4, tick_rate=0, drop_timeout_ms=60_000)
    match.run_for(1)
    match.kill(3)
    match[0].draw("loot")
    match.run_until(lambda: match[1].draws, timeout_s=1.5)


def test_an_idle_match_with_no_ticks_stores_nothing():
    match = ChainMatch(2, tick_rate=0)
    match[0].send(b"hello")
    match.run_for(12)
    stored_bytes = match.relay.stored_bytes
    match.run_for(20)
    assert match.relay.stored_bytes == stored_bytes


@pytest.mark.parametrize("schema", [SCHEMA, ""], ids=["commands", "opaque"])
def test_late_commands_come_later_once_and_in_order(schema):
    match = ChainMatch(2, tick_rate=30, delay_ms=40, schema=schema, input_delay=0)
    match.run_until(tick=1)
    for number in range(60):
        if schema:
            match[0].input(commands=[{"name": "buy", "args": {"n": number}}])
        else:
            match[0].input(payload=b"\1\2" + number.to_bytes(2, "little"))
        match.set_link(0, both_ways=False, loss=1.0 if number % 20 in range(5, 14) else 0.0)
        match.run_for(1 / 30)
    match.run_for(3)
    match.assert_agreed()
    records = [tick.record for tick in match[1].ticks]
    assert any(record.statuses[0] == MISSING for record in records)
    assert b"".join(record.payloads[0] for record in records) == b"".join(
        b"\1\2" + bytes([n, 0]) for n in range(60)
    )


def test_a_lagger_does_not_slow_the_others_and_its_inputs_come_to_land():
    match = ChainMatch(3, tick_rate=30, delay_ms=5)
    match.run_until(tick=10)
    match.set_link(2, delay_ms=250)
    first = match[0].tick
    match.run_for(6)
    assert match[0].tick - first >= 6 * 30 - 5
    assert all(MISSING not in tick.record.statuses for tick in match[0].ticks[-30:])
    assert match[2].engine.input_delay >= 5


def test_lockstep_waits_for_a_frozen_player():
    match = ChainMatch(2, tick_rate=30, late="wait")
    match.run_until(tick=10)
    match.freeze(1, 2)
    match.run_for(1.9)
    assert match[0].tick <= 12
    match.run_until(tick=90)
    assert all(tick.record.statuses == bytes([REPEATED] * 2) for tick in match[0].ticks)


def test_no_tick_closes_before_all_are_ready_or_in_a_pause_but_the_rest_goes_on():
    match = ChainMatch(2, tick_rate=30, delay_ms=10, wait_for_ready=True)
    match[0].ready()
    match[0].send(b"waiting")
    match.run_for(2)
    assert (match[0].tick, len(match[1].messages)) == (-1, 1)
    match[1].ready()
    match.run_until(tick=10)
    match[0].pause()
    match.run_for(0.1)
    (paused,) = of_kind(Paused, match[1].notices)
    match[1].send(b"paused")
    match[1].draw("loot")
    match.restart_relay()
    match.run_for(5)
    assert (match[0].tick, match[0].messages[1].tick, match[0].draws[0].tick) == (
        paused.tick - 1,
        *[paused.tick] * 2,
    )
    match[1].resume()
    match.run_for(1)
    assert 20 < match[0].tick - paused.tick <= 31
    assert all(MISSING not in tick.record.statuses for tick in match[0].ticks)
    match.assert_agreed()


def test_a_desync_is_named():
    match = ChainMatch(3)
    match.run_until(tick=5)
    for player, value in zip(match, "aab", strict=True):
        player.checksum(4, value)
    match.run_until(lambda: all(player.desyncs for player in match))
    assert match[0].desyncs == [Desync(4, (2,))]


def test_the_barrier_names_who_has_not_come():
    match = ChainMatch(3)
    match.kill(2)
    match.run_for(2)
    assert of_kind(Waiting, match[0].notices)[-1] == Waiting((2,))
    assert match[0].started is None
    match.restart_relay()
    match.run_for(30)
    match.join(2).send(b"here")
    match.run_until(tick=3, timeout_s=2)
    assert match[0].messages[0].time_ns < SECOND_NS
    assert MISSING not in match[0].ticks[0].record.statuses


def test_clocks_that_drift_or_jump_keep_the_pace():
    match = ChainMatch(2, tick_rate=20, delay_ms=20, jitter_ms=10)
    match.run_until(tick=0)
    started_ns = match.now_ns
    match.skew_clock(0, drift_ppm=-20_000)
    match.skew_clock(1, jump_s=5)
    match.run_until(tick=300)
    assert abs(match.now_ns - started_ns - 15 * SECOND_NS) < SECOND_NS / 5
    assert all(MISSING not in tick.record.statuses for tick in match[0].ticks)
    assert of_kind(Status, match[0].notices)[-1].links[0].path == "relay"


def test_sixteen_players_agree_on_ticks_larger_than_a_packet():
    match = ChainMatch(16, tick_rate=20, delay_ms=20, jitter_ms=5, loss=0.02)
    for player in match:
        for tick in range(20):
            player.input(payload=match.random.randbytes(60), tick=tick)
    match.run_until(tick=25)
    match.assert_agreed()
    assert all(tick.record.statuses == bytes([FRESH] * 16) for tick in match[0].ticks[:20])
    assert sum(len(link) > 2 * DATAGRAM_BYTES for link in match.log.read()) >= 20
