"""The engine against the literal oracle, on random graphs, under shuffled arrival, at every prefix."""

import msgspec
import pytest

from meshnode.voting import fame
from meshnode.voting.graphfile import NamedEvent, NamedGraph
from tests.voting.graphs import random_graph, shuffled
from tests.voting.oracle import Oracle


def prefixes(graph, *, early):
    """The engine's verdict after each event."""
    engine = NamedGraph(graph["members"], early=early)
    for event in graph["events"]:
        engine.add(msgspec.convert(event, NamedEvent))
        yield msgspec.to_builtins(engine.verdict())


def check(graph, seed, coin_period=10):
    oracle = Oracle(graph, coin_period=coin_period)
    whole = oracle.verdict()
    orders = []
    for arrival in (graph, shuffled(graph, seed)):
        for plain, early in zip(prefixes(arrival, early=False), prefixes(arrival, early=True), strict=True):
            assert plain["events"] == oracle.verdict(list(plain["events"]))
            for name, ours in early["events"].items():
                for field, value in ours.items():
                    # The early decision may be ahead of the elections, but never behind or against them.
                    assert plain["events"][name][field] in (None, value)
                    assert value is None or whole[name][field] in (None, value)
            orders += [plain["order"], early["order"]]
    longest = max(orders, key=len)
    assert all(order == longest[: len(order)] for order in orders)
    place = {name: index for index, name in enumerate(longest)}
    for event in graph["events"]:
        parents = filter(None, [event["self_parent"], *event["other_parents"]])
        assert event["name"] not in place or all(place[parent] < place[event["name"]] for parent in parents)
    literal = oracle.order()
    assert longest[: len(literal)] == literal
    return oracle


@pytest.mark.parametrize("members", range(1, 11))
def test_random_graphs(members):
    for seed in range(2):
        check(random_graph(100 * members + seed, members=members), seed)


@pytest.mark.parametrize("seed", [0, 1, 3, 6, 7, 8, 9, 11])
def test_coin_rounds(seed, monkeypatch):
    monkeypatch.setattr(fame, "COIN_PERIOD", 3)
    check(random_graph(seed, members=4, style="contested"), seed, coin_period=3)
