from meshnode.dag.event import Event
from meshnode.gossip.pace import Pace
from meshnode.units import MS_NS

NEAR_NS, FAR_NS = MS_NS // 2, 50 * MS_NS


def event(creator, round, witnesses_seen):
    made = Event(creator, None, ())
    made.round, made.ballot = round, (1 << witnesses_seen) - 1
    return made


def pace_of_four(rtt_ns):
    pace = Pace(4, 0, 400 * MS_NS)
    pace.set_round_trips(rtt_ns, rtt_ns)
    return pace


def is_due(pace, now_ns):
    return pace.due_ns(now_ns, pending=True, unsent=False, input_ns=None) <= now_ns


def test_members_who_took_the_step_first_are_not_waited_for():
    pace = pace_of_four(NEAR_NS)
    pace.hear(event(1, 5, 1))
    pace.hear(event(2, 5, 2))
    pace.created(event(0, 5, 3), 0, pending=True)
    assert not is_due(pace, 1)
    pace.hear(event(3, 5, 1))
    assert not pace.is_waiting() and is_due(pace, 2)


def test_old_news_completes_a_step_only_far_apart():
    for rtt_ns, now_ns, expected in ((NEAR_NS, MS_NS, False), (FAR_NS, 25 * MS_NS, True)):
        pace = pace_of_four(rtt_ns)
        pace.created(event(0, 5, 1), 0, pending=True)
        for member in (1, 2, 3):
            pace.hear(event(member, 4, 4))
        assert is_due(pace, now_ns) is expected


def test_a_member_who_keeps_the_others_waiting_is_left_behind():
    pace, waits = pace_of_four(NEAR_NS), []
    for number in range(4):
        now_ns = 10 * number * MS_NS
        pace.created(event(0, number, 1), now_ns, pending=True)
        pace.hear(event(1, number, 1))
        pace.hear(event(2, number, 1))
        waits.append(not is_due(pace, now_ns + 1))
    assert waits == [True, True, False, False]


def test_an_input_waits_for_a_step_only_close_by():
    assert 0 < pace_of_four(NEAR_NS).patience_ns < 10 * MS_NS
    assert pace_of_four(FAR_NS).patience_ns == 0


def test_a_keepalive_that_is_half_due_goes_with_another_members():
    pace = pace_of_four(NEAR_NS)
    pace.created(event(0, 1, 1), 0, pending=False)
    dues_ms = []
    for now_ms, hears in ((100, True), (250, False), (300, True)):
        if hears:
            pace.hear(event(1, 1, 1))
        dues_ms.append(pace.due_ns(now_ms * MS_NS, pending=False, unsent=False, input_ns=None) // MS_NS)
    assert dues_ms == [400, 400, 300]


def test_a_member_whose_round_was_just_decided_sends_at_once():
    pace = pace_of_four(NEAR_NS)
    pace.created(event(0, 5, 4), 0, pending=True)
    assert pace.due_ns(1, pending=False, unsent=True, input_ns=None) <= 1


def test_a_member_who_rests_a_step_ahead_lets_the_others_go_first():
    pace = pace_of_four(NEAR_NS)
    pace.created(event(0, 5, 1), 0, pending=False)
    for member in (1, 2, 3):
        assert not is_due(pace, 100 * MS_NS + member)
        pace.hear(event(member, 5, 2))
    assert is_due(pace, 101 * MS_NS)


def test_the_last_to_take_a_step_does_not_wait_for_those_who_are_ahead():
    pace = pace_of_four(NEAR_NS)
    for member, round in ((1, 5), (2, 5), (3, 6)):
        pace.hear(event(member, round, 4 if round == 5 else 1))
    pace.created(event(0, 5, 4), 0, pending=True)
    pace.hear(event(1, 6, 2))
    pace.hear(event(2, 6, 3))
    assert is_due(pace, 1)


def test_far_apart_no_news_is_awaited_if_the_event_leaves_with_an_input_anyway():
    for input_ms, due_ms, rests in ((17, 17, True), (50, 20, False)):
        pace = pace_of_four(FAR_NS)
        pace.created(event(0, 5, 1), 0, pending=True)
        for member in (1, 2, 3):
            pace.hear(event(member, 5, 1))
        assert pace.due_ns(MS_NS, pending=True, unsent=False, input_ns=input_ms * MS_NS) == due_ms * MS_NS
        assert pace.is_waiting() is rests
