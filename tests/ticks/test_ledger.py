"""The ledger's rules, driven round by round."""

from collections import Counter
from itertools import combinations

import pytest

from meshnode.inputs import Schema, rules_for
from meshnode.ticks import items
from meshnode.ticks.inputclock import InputClock
from meshnode.ticks.ledger import MAX_OPEN_DRAWS, RESERVED_DRAWS, Ledger, first_state
from meshnode.ticks.notices import Desync
from meshnode.ticks.outbox import Outbox
from meshnode.ticks.records import FRESH, MISSING, DrawRecord, pack_messages, unpack_messages
from meshnode.ticks.state import decode_state, encode_state
from meshnode.trust.terms import Genesis, Settings, Terms

MS = 1_000_000
SCHEMA = Schema.parse(
    {
        "controls": [
            {"name": "run", "type": "bool", "hint": "momentary"},
            {"name": "crouch", "type": "bool", "hint": "toggle"},
            {"name": "speed", "type": "uint8", "max": 10},
        ],
        "commands": [{"name": "build", "args": [{"name": "what", "type": "uint8"}]}],
    }
)
RULES = rules_for(SCHEMA.json)


def build(*whats):
    return [{"name": "build", "args": {"what": what}} for what in whats]


class Table:
    """A ledger at 10 Hz whose tick 0 is due at 250 ms, with 80 ms of grace."""

    def __init__(self, players=2, rules=RULES, **settings):
        terms = Terms(
            Settings(tick_rate=10, **settings), tuple(bytes([s]) * 33 for s in range(players)), players
        )
        self.genesis = Genesis(terms, (b"k",) * players)
        self.ledger = Ledger(terms.settings, rules, first_state(self.genesis), self.genesis.roster)
        self.round(0)

    def round(self, time_ms, *said, revealers=4):
        for seat, item in said:
            self.ledger.apply(
                seat, items.Batch(self.ledger.state.seats[seat].next_item, [item]), time_ms * MS
            )
        self.ledger.end_round(time_ms * MS, time_ms.to_bytes(32), revealers)
        records, self.ledger.records = self.ledger.records, []
        return records


def given(seat, tick, payload=b""):
    return seat, items.Input(tick, False, payload)


def test_a_tick_closes_when_every_input_is_final_and_the_first_input_counts():
    table, run = Table(), SCHEMA.encode({"run": True})
    assert table.round(250, given(0, 0, run), given(0, 0)) == []
    [tick] = table.round(251, given(1, 0))
    assert (tick.statuses, tick.payloads) == (bytes([FRESH, FRESH]), (run, b""))


def test_late_controls_lapse_and_late_commands_move_to_the_next_open_tick():
    table = Table()
    assert table.round(330, given(0, 0)) == []
    [tick] = table.round(331)
    assert (tick.statuses[1], tick.order[-1]) == (MISSING, 1)
    late, timely = SCHEMA.encode({"run": True}, build(1)), SCHEMA.encode({"speed": 3}, build(2))
    [tick] = table.round(350, given(1, 0, late), given(0, 1), given(1, 1, timely))
    assert tick.payloads[1] == SCHEMA.encode({"speed": 3}, build(1, 2))


def test_late_opaque_payloads_queue_one_per_tick_in_order():
    table = Table(rules=rules_for(""))
    table.round(331, given(0, 0))
    said = [given(1, 0, b"a"), given(1, 1, b"b"), given(1, 2, b"c"), given(1, 3)]
    ticks = table.round(340, *said, *(given(0, tick) for tick in (1, 2, 3)))
    assert [tick.payloads[1] for tick in ticks] == [b"a", b"b", b"c"]


def test_a_cheaters_values_are_clamped_and_its_junk_is_empty():
    ticks = Table().round(250, given(0, 0, b"\x02\x01\xff"), given(1, 0, b"\x09\x09junk"))
    assert ticks[0].payloads == (SCHEMA.encode({"speed": 10}), b"")


def test_a_player_who_keeps_missing_is_not_awaited_until_it_is_in_time_again():
    table = Table()
    assert len(table.round(531, *(given(0, tick) for tick in range(3)))) == 3
    for tick in (3, 4, 5):
        assert len(table.round(250 + 100 * tick, given(0, tick))) == 1
        table.round(260 + 100 * tick, given(1, tick))
    assert table.round(850, given(0, 6)) == []


def test_with_late_wait_there_is_no_deadline():
    table = Table(late="wait")
    assert table.round(900, given(0, 0)) + table.round(5000) == []
    assert table.round(5001, given(1, 0))[0].statuses == bytes([FRESH, FRESH])


def test_after_a_gap_in_time_the_missed_ticks_are_not_made_up():
    table = Table()
    assert table.round(60_000) == []
    assert table.ledger.schedule.due_ns(0) == 60_000 * MS


def test_an_input_too_far_ahead_is_refused():
    table = Table()
    table.round(1, given(0, 10_000))
    assert not table.ledger.state.inputs


@pytest.mark.parametrize("players", [2, 3, 4, 7])
def test_every_seat_leads_and_precedes_each_rival_exactly_its_share(players):
    table, ticks = Table(players), 20 * players
    orders = [
        table.round(250 + 100 * t, *(given(s, t) for s in range(players)))[0].order for t in range(ticks)
    ]
    assert set(Counter(order[0] for order in orders).values()) == {20}
    for one, other in combinations(range(players), 2):
        assert sum(order.index(one) < order.index(other) for order in orders) == ticks // 2


def test_a_draw_waits_two_rounds_and_for_an_honest_reveal_and_has_one_value():
    table, request = Table(4, wait_for_ready=True), items.DrawRequest("loot")
    assert table.round(1, (1, request)) + table.round(2, (2, request)) + table.round(3, revealers=1) == []
    [draw] = table.round(4, revealers=2)
    assert isinstance(draw, DrawRecord) and (draw.sender, draw.id) == (1, "loot")
    state = decode_state(encode_state(table.ledger.state))
    table.ledger = Ledger(table.genesis.terms.settings, RULES, state, table.genesis.roster)
    assert table.round(5, (3, request)) + table.round(6) + table.round(7) == []


def test_a_player_who_uses_up_the_draws_leaves_the_others_their_reserve():
    table = Table(4, wait_for_ready=True)
    greedy = [(0, items.DrawRequest(f"a{number}")) for number in range(MAX_OPEN_DRAWS + 1)]
    modest = [(1, items.DrawRequest(f"b{number}")) for number in range(RESERVED_DRAWS + 1)]
    draws = table.round(1, *greedy, *modest) + table.round(2) + table.round(3)
    assert Counter(draw.sender for draw in draws) == {0: MAX_OPEN_DRAWS, 1: RESERVED_DRAWS}
    assert [seat for seat, _ in table.ledger.problems] == [0, 1]


def test_a_batch_that_is_sent_again_counts_once():
    ledger = Table().ledger
    posts = [items.Post(pack_messages([body])) for body in (b"a", b"b", b"c")]
    for batch in (items.Batch(0, posts[:2]), items.Batch(1, posts[1:]), items.Batch(9, posts)):
        ledger.apply(0, batch, 0)
    assert [unpack_messages(record.packed) for record in ledger.records] == [[b"a"], [b"b"], [b"c"]]


def test_the_odd_checksum_is_named_once():
    table = Table(3)
    table.round(350, *(given(seat, tick) for tick in (0, 1) for seat in range(3)))
    for tick in (0, 1):
        table.round(360, *((seat, items.Checksum(tick, "ab"[seat == 1])) for seat in range(3)))
    assert table.ledger.notices == [Desync(0, (1,))]


def test_the_clock_keeps_taps_and_repeats_held_controls_less_toggles():
    clock = InputClock(RULES, 60)
    clock.give(SCHEMA.encode({"run": True, "crouch": True}, build(1)), None)
    clock.give(SCHEMA.encode({"speed": 2}), None)
    assert clock.emit() == items.Input(
        0, False, SCHEMA.encode({"run": True, "crouch": True, "speed": 2}, build(1))
    )
    assert clock.emit() == items.Input(1, True, SCHEMA.encode({"speed": 2}))


def test_commands_named_for_a_tick_that_has_gone_come_in_the_next():
    clock = InputClock(RULES, 60)
    clock.give(SCHEMA.encode(commands=build(1)), 1)
    clock.skip_to(5)
    clock.give(SCHEMA.encode(commands=build(2)), 3)
    assert clock.emit() == items.Input(5, False, SCHEMA.encode(commands=build(1, 2)))
    with pytest.raises(ValueError, match="3 s past the next tick"):
        clock.give(b"", 1000)


def test_the_outbox_pushes_back_until_messages_are_final():
    outbox = Outbox(16_384)
    taken = outbox.send([bytes(1020)] * 100)
    assert taken == 16 and not outbox.has_room and outbox.send([b""]) == 0
    batch = outbox.take()
    outbox.settle(batch.first + len(batch.items))
    with pytest.raises(ValueError, match="1 MiB"):
        outbox.send([bytes(2**20 + 1)])
    assert outbox.send([bytes(2**20)]) == 1
