"""Seven members take their turns one after another, as they do on busy processors."""

import pytest

from meshnode.dag.event import Event
from meshnode.dag.graph import Graph
from meshnode.gossip.pace import Pace
from meshnode.gossip.parents import Parents
from meshnode.voting.rounds import Rounds

MEMBERS = 7


def take_turns(payloads, *, is_window_full=False):
    graph, rounds, events = Graph(MEMBERS), Rounds(MEMBERS), []
    paces = [Pace(MEMBERS, member, 1) for member in range(MEMBERS)]
    choosers = [Parents(graph, pace, member) for member, pace in enumerate(paces)]
    for turn, payload in enumerate(payloads):
        me = turn % MEMBERS
        last = graph.chains[me][-1] if graph.chains[me] else None
        witnesses = rounds.rounds[last.round].witnesses.values() if last else ()
        paces[me].is_window_full = is_window_full
        event = Event(me, last, choosers[me].choose(witnesses, has_payload=bool(payload)), 0, payload)
        event.seal(b"%d" % turn)
        rounds.place(event)
        rounds.add(event)
        graph.add(event)
        for member, pace in enumerate(paces):
            pace.created(event, turn, pending=True) if member == me else pace.hear(event)
            if payload:
                choosers[member].note_payload(event)
        events.append(event)
    return events


def test_no_parent_is_named_that_another_parent_names():
    events = take_turns([b"input"] * 30)
    assert all(
        set(event.parents) == {events[turn - 1], event.self_parent}
        for turn, event in enumerate(events)
        if turn >= MEMBERS
    )


@pytest.mark.parametrize(
    ("second", "is_window_full", "stays"),
    [(b"", False, True), (b"input", True, True), (b"input", False, False)],
)
def test_a_member_stays_in_its_round_if_the_next_is_of_no_use_to_it(second, is_window_full, stays):
    events = take_turns([b"input"] * MEMBERS + [second] * (MEMBERS - 1), is_window_full=is_window_full)
    assert all(event.round == 0 for event in events) is stays


def test_rounds_go_on_even_if_every_member_would_stay():
    assert take_turns([b""] * 10 * MEMBERS, is_window_full=True)[-1].round >= 4
