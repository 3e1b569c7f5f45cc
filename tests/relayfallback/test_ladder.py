"""The ladder in the simulator, where times are exact."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from meshnode.relayfallback import messages
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.guest import Guest
from meshnode.sim.nat_match import LadderMatch, LadderTrial
from meshnode.ticks.stream import Tick
from simulations.ladder import longest_pause_s, paths, start

S = 10**9


def guest(match, index) -> Guest:
    return match.hosts[index].endpoint.guest


@pytest.mark.parametrize(
    ("nats", "mode", "expected"),
    [
        ("cone", "mesh", ""),
        ("open symmetric", "mesh", "1 direct"),
        ("cone cone", "mesh", "1 punched"),
        ("open symmetric symmetric", "mesh", "2 direct, 1 peer"),
        ("cone cone cone symmetric", "mesh", "3 punched, 3 relay"),
        ("cone cone cone no-udp", "mesh", "3 punched, 3 relay"),
        ("cone cone symmetric", "relay", "3 relay"),
        ("symmetric symmetric", "relay", "1 relay"),
        ("cone no-udp", "relay", "1 relay"),
    ],
)
def test_each_mix_of_routers_starts_on_its_rung_within_three_seconds(nats, mode, expected):
    match = start(nats.split())
    assert match.now_ns < 3 * S
    match.run_until(tick=10)
    assert ({player.started.mode for player in match}, paths(match)) == ({mode}, expected)
    match.assert_agreed()


def test_a_long_lossy_way_is_still_punched():
    match = LadderMatch(2, delay_ms=150, loss=0.05, tick_rate=10)
    match.run_until(tick=5)
    assert paths(match) == "1 punched"


@pytest.mark.parametrize("loss", [0, 0.1])
def test_a_carried_link_takes_large_messages_and_ticks_go_on(loss):
    match = LadderMatch(
        2, nats=["symmetric"] * 2, mode="mesh", delay_ms=30, jitter_ms=9, loss=loss, tick_rate=10
    )
    match.run_until(tick=5)
    match[0].send(data := bytes(range(256)) * (20 if loss else 2000))
    match.run_until(lambda: match[1].messages, tick=20, timeout_s=15)
    assert (paths(match), match[1].messages[0].data) == ("1 relay", data)
    assert not any(tick.record.left for tick in match[0].ticks)


@pytest.mark.parametrize(
    ("nats", "mishap", "at_most_s", "expected"),
    [
        ("cone cone", LadderMatch.kill_relay, 0.1, "1 punched"),
        ("cone cone", LadderMatch.restart_relay, 0.1, "1 punched"),
        ("cone cone", lambda match: match.partition([0], [1]), 2.5, "1 relay"),
        ("cone cone cone", lambda match: match.partition([0], [1]), 1.5, "1 peer, 2 punched"),
        ("cone cone", lambda match: match.router(0).forget(), 2.5, "1 punched"),
        ("symmetric symmetric", lambda match: match.router(0).forget(), 0.5, "1 relay"),
        ("cone cone", lambda match: setattr(match.router(0), "kind", "no-udp"), 2.5, "1 relay"),
        ("symmetric symmetric", LadderMatch.restart_relay, 2.5, "1 relay"),
        ("cone cone", lambda match: match.kill(1), 6, ""),
        ("symmetric symmetric", lambda match: match.kill(1), 6, ""),
    ],
)
def test_play_goes_on_with_no_gap(nats, mishap, at_most_s, expected):
    match = start(nats.split())
    assert longest_pause_s(match, mishap) < at_most_s
    assert paths(match) == expected
    assert [tick.number for tick in match[0].ticks] == list(range(match[0].tick + 1))
    assert any(tick.record.left for tick in match[0].ticks) == (not expected)
    match.assert_agreed()


def test_a_punch_is_retried_once_the_public_address_is_known():
    match = LadderMatch(2, nats=["cone", "no-udp"], mode="mesh", tick_rate=10)
    match.run_until(tick=5)
    assert paths(match) == "1 relay"
    match.router(1).kind = "cone"
    match.run_until(lambda: paths(match) == "1 punched", timeout_s=3)


def test_mode_relay_shows_nobody_an_address():
    match = LadderMatch(2, mode="relay", tick_rate=10)
    heard = []
    guest(match, 0).on_event = heard.append
    match.run_until(tick=5)
    assert {type(event) for event in heard} == {messages.Lobby, messages.Match}


def test_packets_are_carried_only_within_a_session():
    match = LadderMatch(2, late_players=1, mode="mesh", tick_rate=10)
    match.run_until(tick=2)
    match.request = messages.Host(match.terms.settings, 1, protocol=messages.PROTOCOL)
    match.join(2)
    match.run_until(lambda: guest(match, 2).match)
    now_ns = match.relay_host.local_ns(match.now_ns)
    for sender in (1, 2):
        match.relay.receive(match.keys[sender], bytes([messages.CARRY]) + match.keys[0] + b"packet", now_ns)
    assert (match.relay.counts["carried_packets"], match.relay.refusals["strangers"]) == (1, 1)


def test_a_restarted_relay_does_not_let_the_other_side_go_on_too():
    match = start(["cone", "cone"])
    match.run_until(tick=5)
    match.partition([0], [1])
    match.cut_off_from_relay([1])
    match.run_until(lambda: any(tick.record.left for tick in match[0].ticks))
    match.heal()
    match.partition([0], [1])
    match.cut_off_from_relay([0])
    match.restart_relay()
    newest = match[1].tick
    match.run_for(8)
    assert match[1].tick == newest


def test_a_handover_that_cannot_be_stored_is_not_signed(monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    match = start(["cone", "cone"])
    match.run_until(tick=5)
    monkeypatch.setattr(match.archive, "save_rulings", fail)
    match.kill(1)
    match.run_for(6)
    stalled_at = match[0].tick
    assert not any(tick.record.left for tick in match[0].ticks)
    monkeypatch.undo()
    match.run_until(tick=stalled_at + 5)


def finished_chain():
    match = LadderMatch(1, mode="relay", tick_rate=10)
    match.run_until(tick=5)
    match[0].leave()
    match.run_until(lambda: not match.relay.lobbies.places)
    assert len(match.archive.chains.matches()) == 1
    return match


def test_a_finished_log_goes_when_it_is_old_or_space_is_short():
    for retention_s, max_bytes in ((1, 10**9), (10**9, 1)):
        match = finished_chain()
        assert not match.archive.expire(10**9, 10**9, set())
        match.run_for(2)
        while match.archive.expire(retention_s, max_bytes, set()):
            pass
        assert (match.archive.chains.matches(), match.archive.log_bytes()) == ([], 0)


def test_an_address_that_has_stored_its_share_opens_no_more():
    match = finished_chain()
    match.relay.matches._limits = replace(match.relay.limits, stored_bytes_per_address=100)
    match.join(0)
    match.run_until(lambda: guest(match, 0).refusal)
    assert "stores as much" in guest(match, 0).refusal


@pytest.mark.parametrize("limit", ["stored_bytes", "stored_bytes_per_address"])
def test_a_running_match_is_held_to_the_relays_storage_limits(limit):
    match = LadderMatch(1, mode="relay", tick_rate=10)
    match.run_until(tick=5)
    match.relay.matches._limits = replace(match.relay.limits, **{limit: 10_000})
    match.run_until(lambda: match[0].ended, timeout_s=10)
    assert "bytes that the relay stores" in match[0].ended.reason


def test_an_address_stores_only_its_share_of_rulings():
    with closing(Archive(None)) as archive:
        saved = [archive.save_rulings("code", b"%d" % n, bytes(1 << 20), "one") for n in range(20)]
        assert saved == [True] * 16 + [False] * 4
        assert archive.save_rulings("code", b"19", b"ruling", "other")
        assert archive.rulings("code", b"19") == b"ruling"


@pytest.mark.parametrize("seed", [*range(8), 47])
def test_fault_schedules(seed):
    trial = LadderTrial(seed)
    trial.run()
    assert any(player.started for player in trial.match)


def test_a_seed_repeats_exactly():
    def arrivals():
        match = LadderMatch(
            3, nats=["cone", "cone", "open"], delay_ms=20, jitter_ms=9, loss=0.05, tick_rate=10
        )
        seen = []
        match[0].observers.append(
            lambda event: isinstance(event, Tick) and seen.append((match.now_ns, event.hash))
        )
        match.run_until(tick=10)
        return seen

    assert arrivals() == arrivals()
