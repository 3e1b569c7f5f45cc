"""One scenario at a time: published graphs, and the cases that other hashgraphs got wrong."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import msgspec
import networkx as nx
import pytest

from meshnode.voting import fame
from meshnode.voting.graphfile import NamedEvent, NamedGraph
from tests.voting.graphs import random_graph, shuffled
from tests.voting.oracle import Oracle

GRAPHS = Path(__file__).parents[3] / "shared" / "data" / "graphs"
PUBLISHED = [
    "babble_consensus",
    "babble_funky_full",
    "babble_funky_partial",
    "babble_rounds",
    "supermajority_trap",
]
needs_graphs = pytest.mark.skipif(not GRAPHS.is_dir(), reason="the public graphs are not beside the project")


def order(path, *options):
    return subprocess.run(
        [sys.executable, "-m", "meshnode", "order", path, *options], capture_output=True, text=True
    )


def grow(graph, **options):
    engine = NamedGraph(graph["members"], **options)
    for event in graph["events"]:
        engine.add(msgspec.convert(event, NamedEvent))
        yield engine


def verdict(graph, **options):
    *_, engine = grow(graph, **options)
    return engine.verdict()


def waves(*casts, members="ABCD"):
    """In each wave, each of its cast makes an event that names the newest of everyone in that cast."""
    events, newest = [], {}
    for number, cast in enumerate(casts):
        for creator in cast:
            others = [newest[other] for other in cast if other != creator and other in newest]
            name = f"{creator}{number}"
            events.append(
                {
                    "name": name,
                    "creator": creator,
                    "self_parent": newest.get(creator),
                    "other_parents": others,
                }
            )
        newest |= {creator: f"{creator}{number}" for creator in cast}
    return {"members": list(members), "events": events}


@needs_graphs
@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize("elections_only", [True, False])
def test_published_graphs(name, elections_only):
    path = GRAPHS / f"{name}.json"
    expected = json.loads(path.read_text())["expected"]
    events = json.loads(order(path, *["--elections-only"] * elections_only).stdout)["events"]
    if "last_round" in expected:
        assert max(event["round"] for event in events.values()) == expected.pop("last_round")
    for field, values in expected.items():
        for event, value in values.items():
            # Null is an election that was still open. The early decision may have settled it.
            assert events[event][field] == value or (value is None and not elections_only)


@needs_graphs
def test_the_early_decision_waits_for_every_member():
    graph = json.loads((GRAPHS / "supermajority_trap.json").read_text())
    fames = [engine.verdict().events.get("a0") for engine in grow(graph)]
    assert {standing.famous for standing in fames if standing} == {None, False}


def test_the_early_decision_takes_one_wave_after_the_witnesses_where_elections_take_four():
    def waves_needed(**options):
        return next(count for count in range(1, 9) if verdict(waves(*["ABCD"] * count), **options).order) - 1

    assert (waves_needed(), waves_needed(early=False)) == (1, 4)


def test_a_round_that_is_decided_before_an_earlier_one_waits_its_turn():
    overtaken = 0
    for seed in range(40):
        for engine in grow(random_graph(seed, members=4, style="contested")):
            events = engine.verdict().events.values()
            fames = defaultdict(list)
            for event in events:
                fames[event.round] += [event.famous] * event.witness
            first_open = min([number for number in fames if None in fames[number]], default=len(fames))
            overtaken += any(None not in fames[number] for number in fames if number > first_open)
            assert all(event.received is None or event.received < first_open for event in events)
        result = engine.verdict()
        received = [result.events[name].received for name in result.order]
        assert received == sorted(received)
    assert overtaken


def test_a_witness_that_arrives_after_its_round_was_decided_changes_nothing():
    before = verdict(waves(*["ABC"] * 9))
    after = verdict(waves(*["ABC"] * 9, "D"))
    assert before.order and after.order == before.order
    assert (after.events.pop("D9").famous, after.events) == (False, before.events)


def test_the_coin_is_even_and_all_nodes_agree_on_it(monkeypatch):
    monkeypatch.setattr(fame, "COIN_PERIOD", 3)
    vote, coins = fame.Fame._vote, []

    def watch(self, voter, number):
        """Ask for the vote with the coin's bit as it is and flipped: what differs came from the coin."""
        if (voter.round - number) % 3 == 0:
            hash = voter.hash
            voter.hash = hash[:16] + bytes([hash[16] ^ 1]) + hash[17:]
            vote(self, voter, number)
            flipped, voter.hash = self.elections[number].votes[voter], hash
            vote(self, voter, number)
            if tossed := flipped ^ self.elections[number].votes[voter]:
                coins.append(bool(tossed & flipped))
        else:
            vote(self, voter, number)

    for seed in range(250):
        graph, tosses = random_graph(seed, members=4, style="contested", events=160), len(coins)
        with monkeypatch.context() as patch:
            patch.setattr(fame.Fame, "_vote", watch)
            ours = verdict(graph)
        if len(coins) > tosses:
            assert verdict(shuffled(graph, seed)) == ours
    assert len(coins) > 40
    assert abs(sum(coins) - len(coins) / 2) < 1.5 * len(coins) ** 0.5  # three standard deviations


def test_a_first_event_that_comes_very_late_is_ordered_as_the_oracle_says():
    graph = waves(*["ABC"] * 12, "D", *["ABCD"] * 8)
    ours = verdict(graph, early=False)
    assert msgspec.to_builtins(ours.events) == Oracle(graph).verdict()
    assert "D12" in ours.order and verdict(graph).order[: len(ours.order)] == ours.order


class RecentOracle(Oracle):
    """For a long graph of waves with no fork, where rounds and votes depend on the last few waves alone."""

    def ancestors(self, x):
        return set(nx.single_target_shortest_path(self.parents, x, cutoff=5))

    def holds_fork(self, x, member):
        return False


def test_a_member_that_is_silent_for_1000_rounds_and_returns_is_ordered_as_the_oracle_says():
    graph = waves(*["ABCD"] * 4, *["ABC"] * 2002, *["ABCD"] * 9)
    oracle, ours, witnesses = RecentOracle(graph), verdict(graph, early=False), defaultdict(list)
    oracle.ballot = lambda x, r: {oracle.creator(y): y for y in oracle.witnesses(r, oracle.ancestors(x))}
    for name, event in ours.events.items():
        assert (event.round, event.witness) == (oracle.round(name), oracle.is_witness(name))
        witnesses[event.round] += [name] * event.witness
    assert ours.events["D2007"].round - ours.events["D3"].round > 1000
    received = {}
    for number in range(len(witnesses) - 2):
        for name in witnesses[number]:
            assert ours.events[name].famous == oracle.fame(name, witnesses[number + 2])
            for ancestor in oracle.ancestors(name) if ours.events[name].famous else ():
                received.setdefault(ancestor, number)
    assert {name: ours.events[name].received for name in ours.order} == received
    assert verdict(graph).order[: len(ours.order)] == ours.order


def test_the_event_that_spread_soonest_is_first():
    graph = waves("ABCD", "ABCD", "ABCD", "ABCD", "ABCD", "ABCD")
    for event in graph["events"]:  # B and C do not name A's second event
        if event["name"] in ("B2", "C2"):
            event["other_parents"].remove("A1")
    result = verdict(graph).order
    assert [name for name in result if name.endswith("1")][-1] == "A1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ('{"members":["A"],"events":[{"name":"a"}]}', "creator"),
        ('{"members":["A"],"events":[{"name":"a","creator":"B"}]}', "'B' is not in `members`"),
        (
            '{"members":["A"],"events":[{"name":"a","creator":"A","self_parent":"z"}]}',
            "'z' is not listed before",
        ),
        ('{"members":[],"events":[]}', "1 to 64"),
    ],
)
def test_a_bad_graph_file_is_refused_with_its_cause(tmp_path, text, cause):
    path = tmp_path / "graph.json"
    path.write_text(text)
    result = order(path)
    assert result.returncode == 2 and str(path) in result.stderr and cause in result.stderr
