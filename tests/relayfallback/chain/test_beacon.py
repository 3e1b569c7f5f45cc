from itertools import combinations

from meshnode.relayfallback.chain.beacon import ROUND_PATIENCE_NS, Beacon

ROSTER = (0, 1, 2, 3)


def answer(beacon, seats, seed=b"seed"):
    for seat in seats:
        beacon.add(seat, beacon.share(seat, seed + bytes([seat])))


def opened():
    """A beacon that has everyone's commitment, with its next round open."""
    beacon = Beacon(b"start")
    answer(beacon, ROSTER)
    assert not beacon.close(ROSTER, 0)
    assert (beacon.round, beacon.value) == (1, b"start")
    beacon.opened_ns = 0
    return beacon


def test_a_round_waits_for_everyone_until_its_patience_ends():
    beacon = opened()
    answer(beacon, [0, 1, 2])
    assert not beacon.close(ROSTER, ROUND_PATIENCE_NS - 1)
    assert beacon.close(ROSTER, ROUND_PATIENCE_NS)
    assert beacon.value != b"start"


def test_faulty_players_alone_never_set_the_value():
    beacon = opened()
    answer(beacon, [3])
    assert not beacon.close(ROSTER, 10 * ROUND_PATIENCE_NS)
    answer(beacon, [0, 1, 2], seed=b"not the committed secrets")
    assert not beacon.close(ROSTER, 10 * ROUND_PATIENCE_NS)
    assert beacon.value == b"start"


def test_the_only_choice_is_whose_shares_to_withhold():
    values = set()
    for size in (2, 3, 4):
        for seats in combinations(ROSTER, size):
            outcomes = set()
            for order, time_ns in [(seats, ROUND_PATIENCE_NS), (seats[::-1], 7 * ROUND_PATIENCE_NS)]:
                beacon = opened()
                answer(beacon, order)
                answer(beacon, order, seed=b"a second try")
                assert beacon.close(ROSTER, time_ns)
                outcomes.add(beacon.value)
            assert len(outcomes) == 1
            values |= outcomes
    assert len(values) == 11


def test_a_share_of_an_earlier_round_does_not_answer_this_one():
    beacon = opened()
    old = beacon.share(0, b"seed\0")
    answer(beacon, ROSTER)
    assert beacon.close(ROSTER, 0)
    beacon.opened_ns = 0
    beacon.add(0, old)
    assert beacon.awaits(0)


def test_a_restarted_player_counts_again_from_its_second_round():
    beacon, roster = Beacon(b"start"), (0,)
    renewed = []
    for seed in (b"old", b"old", b"new", b"new"):
        beacon.opened_ns = 0
        answer(beacon, roster, seed)
        renewed.append(beacon.close(roster, 0))
    assert renewed == [False, True, False, True]
