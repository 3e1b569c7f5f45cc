import random
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshnode.inputs import Schema
from meshnode.inputs.traces import strategy_trace
from meshnode.replay import ReplayError
from meshnode.replay.blocks import Block, Lineup, pack_blocks, unpack_block
from meshnode.replay.columns import pack_column, pack_strings, unpack_column, unpack_strings
from meshnode.replay.sections import DAMAGE, Expander, shrink, shrink_quickly
from meshnode.ticks.records import DrawRecord, MessagesRecord, RosterRecord, TickRecord, pack_messages
from tests.replay.matches import Script

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
few_values = st.sampled_from([b"", b"\0", b"\1\1\0", b"\1\1\5", b"\1\1\6", b"\xff\1\2\0\1\7"])
payloads = few_values | st.binary(max_size=9)


def expander():
    return Expander(64 << 20)


def round_trip(records, has_schema=True):
    blocks = list(pack_blocks(records, has_schema=has_schema))
    assert [record for block in blocks for record in unpack_block(block, expander())] == records
    return blocks


def records_of(script):
    return [final.record for final in script.finals]


def any_records(seed):
    """Any statuses, orders, payloads and changes of roster, with no regard for what a node would do."""
    rng, records, seats = random.Random(seed), [], ()
    values = [b"", b"", b"\0\1\0", b"\0\1\1", *(rng.randbytes(rng.randrange(12)) for _ in range(6))]
    for number in range(rng.randrange(120)):
        joined = left = ()
        if not number or rng.random() < 0.05:
            before, seats = seats, sorted(rng.sample(range(64), rng.choice([0, 1, 2, 3, 4, 9, 64])))
            joined, left = tuple(set(seats) - set(before)), tuple(set(before) - set(seats))
        if rng.random() < 0.1:
            batch = MessagesRecord(1, number, pack_messages([b"hi", b""]))
            records.append(rng.choice([batch, DrawRecord(0, "é", bytes(32)), RosterRecord((1,), ())]))
        statuses = bytes(rng.choices(range(3), k=len(seats)))
        given, order = tuple(rng.choices(values, k=len(seats))), tuple(rng.sample(seats, len(seats)))
        key = rng.randbytes(16) if rng.random() < 0.4 else b""
        records.append(TickRecord(statuses, given, order, joined, left, key))
    return records


@seeded
@given(st.lists(payloads, max_size=40), st.integers(1, 20))
def test_strings_and_columns_come_back(strings, times):
    rows = strings * times
    assert unpack_strings(pack_strings(rows), len(rows), expander()) == rows
    assert list(unpack_column(pack_column(rows), len(rows), expander())) == rows


@pytest.mark.parametrize("has_schema", [True, False])
def test_any_records_come_back(has_schema):
    for seed in range(40):
        round_trip(any_records(seed), has_schema)


def test_commands_floats_and_arrays_come_back():
    trace = strategy_trace(ticks=200)
    round_trip(records_of(Script(6).play(zip(*map(trace.payloads, range(6)), strict=True))))


def test_a_long_stream_is_cut_into_blocks():
    batches = [MessagesRecord(0, number, pack_messages([bytes([number]) * (1 << 20)])) for number in range(7)]
    assert len(round_trip(batches)) == 3


def test_two_players_at_one_seat_cost_about_as_much_as_at_two():
    schema = Schema.parse({"controls": [{"name": name, "type": "uint8"} for name in "xy"]})
    rng, held, apart, together = random.Random(1), [{}, {}], [], []
    for _ in range(3000):
        rng.choice(held)[rng.choice("xy")] = rng.randrange(4)
        apart.append([schema.encode(each) for each in held])
        together.append([b"\xff\1\0" + apart[-1][0] + b"\xff\1\1" + apart[-1][1]])
    (two_seats,), (one_seat,) = (round_trip(records_of(Script(len(r[0])).play(r))) for r in (apart, together))
    assert len(one_seat) < 1.1 * len(two_seats)


def test_the_fair_order_of_four_costs_under_a_bit_a_tick():
    (block,) = round_trip(records_of(Script(4).play([None] * 4000)))
    orders = msgspec.msgpack.decode(block, type=Block).orders
    assert 8 * len(msgspec.msgpack.encode(orders)) < 0.8 * 4000


def test_a_damaged_block_raises_only_what_readers_expect():
    rng, refused = random.Random(0), 0
    for seed in range(12):
        for block in pack_blocks(any_records(seed), has_schema=True):
            for _ in range(60):
                damaged = bytearray(block)
                damaged[rng.randrange(len(block))] = rng.randrange(256)
                refused += 1
                with suppress(*DAMAGE):
                    unpack_block(bytes(damaged), expander())
                    refused -= 1
    assert refused > 100


@pytest.mark.parametrize("method", [shrink_quickly, shrink])
def test_a_section_is_not_unpacked_past_the_limit(method):
    with pytest.raises(ReplayError, match="limit of 1,000 bytes"):
        Expander(1000).expand(method(bytes(200_000)))


def test_long_runs_of_a_long_value_count_towards_the_limit():
    column = pack_column([bytes(8000)] * 10_000)
    with pytest.raises(ReplayError, match="limit"):
        unpack_column(column, 10_000, expander())


def test_a_block_cannot_claim_endless_ticks():
    (encoded,) = round_trip(records_of(Script(1).play([None])))
    block = msgspec.structs.replace(
        msgspec.msgpack.decode(encoded, type=Block), lineups=[Lineup(2**40, (), (), ())]
    )
    with pytest.raises(ValueError, match="too many ticks"):
        unpack_block(msgspec.msgpack.encode(block), expander())
