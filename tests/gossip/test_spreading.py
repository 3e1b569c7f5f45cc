"""Repair and forwarding, in the simulator."""

import zlib

import networkx as nx
import pytest

from meshnode.dag.graph import Graph
from meshnode.dag.wire import WireEvent, encode_event
from meshnode.gossip.intake import Intake
from meshnode.gossip.parity import Parity, Recovery, mix
from meshnode.gossip.repair import Repair
from meshnode.sim import Match
from meshnode.ticks.notices import Status
from simulations.measure import percentile, play


@pytest.mark.parametrize("topology", [nx.path_graph(4), nx.star_graph(3), nx.cycle_graph(5)], ids=str)
def test_events_are_forwarded_at_once_between_peers_that_have_no_link(topology):
    match = Match(len(topology), delay_ms=10, tick_rate=20, epoch_events=16)
    match.connect_only(topology)
    result = play(match, 3)
    match.assert_agreed()
    assert result.landed_share(topology) == 1
    assert percentile(result.provisional_ms, 0.9) <= 10 * nx.diameter(topology) + 1
    status = [notice for notice in match[1].notices if isinstance(notice, Status)][-1]
    expected = {
        other: "direct" if topology.has_edge(1, other) else "peer" for other in topology if other != 1
    }
    assert {link.player: link.path for link in status.links} == expected


def test_a_lone_message_whose_event_is_lost_is_repaired_without_waiting_for_a_heartbeat():
    match = Match(3, delay_ms=5, tick_rate=0)
    match.run_for(2.02)
    match.partition([0])
    match[0].send(b"only")
    match.run_for(0.003)
    match.heal()
    match.run_until(lambda: all(player.messages for player in match), timeout_s=0.15)
    match.assert_agreed()


def test_an_idle_session_sends_almost_nothing():
    match = Match(8, tick_rate=0)
    match.run_for(2)
    before = match.hosts[0].sent_bytes
    match.run_for(4)
    assert (match.hosts[0].sent_bytes - before) * 8 / 4 < 80_000


def test_parity_restores_two_events_that_were_lost_in_a_row():
    wires = [WireEvent(7, 0, seq, 0, (seq,), bytes([seq]) * 64, b"\0" * seq) for seq in range(5)]
    parts = [encode_event(wire) for wire in wires]
    recovery, restored = Recovery(), []
    for seq in (3, 4):
        recovery.keep(seq, wires[seq])
        restored += recovery.recover(mix(7, seq - 1, parts[seq - 2], parts[seq - 1]))
    assert restored == wires[1:3]


@pytest.mark.parametrize("mixed", [b"\xff" * 9, zlib.compress(b"\1" * 10**6, wbits=-9)], ids=["junk", "bomb"])
def test_a_parity_that_is_no_event_restores_nothing(mixed):
    recovery = Recovery()
    recovery.keep(1, WireEvent(7, 0, 0, 0, (1,), bytes(64)))
    assert recovery.recover(Parity(7, 1, mixed)) == []


def test_a_dead_member_that_is_asked_for_its_last_event_does_not_keep_others_from_being_asked():
    graph = Graph(3)
    repair = Repair(graph, Intake(graph, b"", [b""] * 3, accept=None), 0, rtt_ns=lambda peer: 10**8)
    repair.note(1, (0, 1, 0), 0)
    repair.note(2, (0, 1, 1), 10**6)  # so its turn always comes just after the dead member's
    asked = []
    while repair.due_ns < 2 * 10**9:
        asked += [peer for peer, want in repair.requests(repair.due_ns) if want.end[1]]
    assert set(asked) == {1, 2}


def test_a_far_link_has_parity_from_the_start_and_drops_it_if_nothing_is_lost():
    match = Match(2, delay_ms=75)
    match.run_until(tick=0)
    routes = match[0].engine.around.routes
    assert routes.lossy == {1}
    match.run_for(5)
    assert not routes.lossy
