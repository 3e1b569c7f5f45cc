"""A block is a stretch of the stream's records, turned from rows into columns and compressed.

While a match runs, speed matters more than size, and records are written as plain rows instead.

Inputs are listed one player after another, and cut into one column per control. A reader only joins
the columns up again, so it needs no schema, and the cutting can improve with no new format version.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat, starmap
from operator import ne
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.inputs.payload import MAX_LOCAL_PLAYERS, SEPARATOR
from meshnode.replay.columns import (
    ROW_BYTES,
    Column,
    Strings,
    interleave,
    pack_column,
    pack_strings,
    unpack_column,
    unpack_strings,
)
from meshnode.replay.orders import OrderReader, Orders, pack_orders
from meshnode.replay.sections import Expander, shrink, shrink_quickly
from meshnode.ticks.records import MISSING, DrawRecord, MessagesRecord, Record, RosterRecord, TickRecord
from meshnode.trust.terms import MAX_PLAYERS, Count, Seat

# A block closes at this weight: about five minutes of four players at 60 Hz.
BLOCK_WEIGHT_BYTES = 3 << 20
MAX_COLUMNS = 256
_COLUMNS_PER_LOCAL = MAX_COLUMNS // MAX_LOCAL_PLAYERS
_RECORD_WEIGHT_BYTES = 64
_INPUT_WEIGHT_BYTES = 16
# What a reader accepts. The weights keep a block within these.
_MAX_RECORDS = 1 << 16
_MAX_INPUTS = 1 << 18
# Stands for MISSING with no payload. The columns then repeat the row before, which costs nothing.
_LAPSED = 3

Seats = Annotated[tuple[Seat, ...], Meta(max_length=MAX_PLAYERS)]
Other = MessagesRecord | DrawRecord | RosterRecord


class Lineup(Struct, array_like=True):
    """Consecutive ticks with the same players. Only the first has anyone joining or leaving."""

    ticks: Annotated[int, Meta(ge=1)]
    players: Seats
    joined: Seats
    left: Seats


class Block(Struct, array_like=True):
    lineups: Annotated[list[Lineup], Meta(max_length=_MAX_RECORDS)]
    inputs: Annotated[list[Column], Meta(min_length=1, max_length=MAX_COLUMNS)]
    # Apart, because a game that speaks only when its input changes makes each of the two constant.
    statuses_if_same: bytes
    statuses_if_changed: bytes
    orders: Orders
    span_keys: Strings
    others: bytes  # every record that is not a tick, each with the number of ticks since the last


_decode_block = msgspec.msgpack.Decoder(Block).decode
_decode_others = msgspec.msgpack.Decoder(
    Annotated[list[tuple[Count, Other]], Meta(max_length=_MAX_RECORDS)]
).decode
_decode_rows = msgspec.msgpack.Decoder(Annotated[list[Record], Meta(max_length=_MAX_RECORDS)]).decode


def weight_bytes(record: Record) -> int:
    """Roughly what a record takes up."""
    if isinstance(record, TickRecord):
        payloads = record.payloads
        return _RECORD_WEIGHT_BYTES + _INPUT_WEIGHT_BYTES * len(payloads) + sum(map(len, payloads))
    if isinstance(record, MessagesRecord):
        return _RECORD_WEIGHT_BYTES + len(record.packed)
    return _RECORD_WEIGHT_BYTES + (len(record.id) if isinstance(record, DrawRecord) else 0)


def pack_rows(records: list[Record]) -> bytes:
    """No more than a block's weight of them."""
    return shrink_quickly(msgspec.msgpack.encode(records))


def unpack_rows(encoded: bytes, expander: Expander) -> list[Record]:
    records: list[Record] = _decode_rows(expander.expand(encoded))
    return records


def pack_blocks(records: Iterable[Record], *, has_schema: bool) -> Iterator[bytes]:
    batch: list[Record] = []
    weight = 0
    for record in records:
        batch.append(record)
        weight += weight_bytes(record)
        if weight >= BLOCK_WEIGHT_BYTES:
            yield _pack_block(batch, has_schema)
            batch, weight = [], 0
    if batch:
        yield _pack_block(batch, has_schema)


def _pack_block(records: Sequence[Record], has_schema: bool) -> bytes:
    groups: list[list[TickRecord]] = []
    others: list[tuple[int, Other]] = []
    ticks_since = 0
    for record in records:
        if not isinstance(record, TickRecord):
            others.append((ticks_since, record))
            ticks_since = 0
            continue
        if not groups or record.joined or record.left:
            groups.append([])
        groups[-1].append(record)
        ticks_since += 1

    lineups, payloads, statuses = [], list[bytes](), list[int]()
    for ticks in groups:
        lineups.append(Lineup(len(ticks), tuple(sorted(ticks[0].order)), ticks[0].joined, ticks[0].left))
        payloads += chain(*zip(*(tick.payloads for tick in ticks), strict=True))
        statuses += chain(*zip(*(tick.statuses for tick in ticks), strict=True))
    for row, status in enumerate(statuses):
        if status == MISSING and row and not payloads[row]:
            statuses[row], payloads[row] = _LAPSED, payloads[row - 1]
    by_change = bytearray(), bytearray()
    for changed, status in zip(_changes(payloads), statuses, strict=True):
        by_change[changed].append(status)
    block = Block(
        lineups,
        [pack_column(rows) for rows in (_by_control(payloads) if has_schema else [payloads])],
        shrink(bytes(by_change[False])),
        shrink(bytes(by_change[True])),
        pack_orders([tick.order for tick in ticks] for ticks in groups),
        pack_strings([tick.span_key for tick in chain(*groups)], max_planes=0),
        shrink(msgspec.msgpack.encode(others)),
    )
    return msgspec.msgpack.encode(block)


def unpack_block(encoded: bytes, expander: Expander) -> list[Record]:
    """The records of a stranger's block. Raises one of `sections.DAMAGE`."""
    block = _decode_block(encoded)
    ticks = iter(_unpack_ticks(block, expander))
    records: list[Record] = []
    for ticks_since, record in _decode_others(expander.expand(block.others)):
        records += islice(ticks, ticks_since)
        records.append(record)
    records += ticks
    expander.charge(ROW_BYTES * len(records))
    return records


def _unpack_ticks(block: Block, expander: Expander) -> list[TickRecord]:
    count = sum(lineup.ticks for lineup in block.lineups)
    rows = sum(lineup.ticks * len(lineup.players) for lineup in block.lineups)
    if count > _MAX_RECORDS or rows > _MAX_INPUTS:
        raise ValueError("it has too many ticks")
    columns = [unpack_column(column, rows, expander) for column in block.inputs]
    payloads = list(map(b"".join, zip(*columns, strict=True)))
    if_same, if_changed = expander.expand(block.statuses_if_same), expander.expand(block.statuses_if_changed)
    statuses = bytes(interleave(_changes(payloads), if_same, if_changed))
    orders = OrderReader(block.orders, expander)
    span_keys = unpack_strings(block.span_keys, count, expander)
    if len(statuses) != rows or len(span_keys) != count:
        raise ValueError("its columns differ in length")
    if _LAPSED in statuses:
        payloads = [
            b"" if status == _LAPSED else each for status, each in zip(statuses, payloads, strict=True)
        ]
        statuses = statuses.replace(bytes([_LAPSED]), bytes([MISSING]))

    ticks: list[TickRecord] = []
    row = 0
    for lineup in block.lineups:
        first, step, end = len(ticks), lineup.ticks, row + lineup.ticks * len(lineup.players)
        its_statuses, its_payloads = statuses[row:end], tuple(payloads[row:end])
        ticks += [
            TickRecord(its_statuses[at::step], its_payloads[at::step], order, (), (), span_keys[first + at])
            for at, order in zip(range(step), orders.read(lineup.players, step), strict=True)
        ]
        ticks[first].joined, ticks[first].left = lineup.joined, lineup.left
        row = end
    return ticks


def _changes(payloads: list[bytes]) -> Iterator[bool]:
    return starmap(ne, pairwise(chain([b""], payloads)))


def _by_control(payloads: list[bytes]) -> Iterable[Iterable[bytes]]:
    """Columns that, joined row by row, give the payloads back."""
    cells = {payload: _cells(payload) for payload in set(payloads)}
    rows = list(map(cells.__getitem__, payloads))
    columns = sorted(set().union(*cells.values())) or [0]
    return (map(dict.get, rows, repeat(column), repeat(b"")) for column in columns)


def _cells(payload: bytes) -> dict[int, bytes]:
    """A payload's entries by column. One that is out of order, as commands may be, joins the one before."""
    cells: dict[int, bytes] = {}
    at = first_column = column = 0
    while at < len(payload):
        entry = payload[at : at + 2 + sum(payload[at + 1 : at + 2])]
        if entry[0] == SEPARATOR:
            first_column = wanted = min(entry[-1], MAX_LOCAL_PLAYERS - 1) * _COLUMNS_PER_LOCAL
        else:
            wanted = first_column + min(1 + entry[0], _COLUMNS_PER_LOCAL - 1)
        column = max(column, wanted)
        cells[column] = cells.get(column, b"") + entry
        at += len(entry)
    return cells
