"""Lists of byte strings, laid out so that a general compressor does well on them.

A control keeps its value for a while, and then moves to one of a few others. So a column is stored as
its changes: how long a value lasted, and which came next. Changes from the same value are alike, so they
are sorted by it. As in the Burrows-Wheeler transform, the sort can be undone without storing that
value: the column is a cycle, so the values changed from are the values changed to.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise, repeat
from operator import itemgetter, mul
from os.path import commonprefix
from typing import TypeVar

import msgspec
from msgspec import Struct

from meshnode.replay.sections import Expander, shrink
from meshnode.trust.terms import Count

MAX_PLANES = 64
MIN_PLANE_BYTES = 32  # below this, a section costs more than it saves
# Charged for each row on top of its bytes, so that the size limits bound memory and time too.
ROW_BYTES = 8

T = TypeVar("T")

_decode_counts = msgspec.msgpack.Decoder(list[Count]).decode


class Strings(Struct, array_like=True):
    """Those of the usual length share `prefix`, and each of their other bytes goes to a plane of its own."""

    lengths: bytes
    prefix: bytes
    planes: list[bytes]
    zero_is_empty: bool  # an unset control then sits among the set ones, as a row of zeros
    odd: bytes  # the strings of other lengths


class Column(Struct, array_like=True):
    """Starts at the empty string, and its last change is back to that."""

    runs: bytes
    successors: Strings


def interleave(choices: Iterable[bool], if_false: Iterable[T], if_true: Iterable[T]) -> Iterator[T]:
    """Undo a split in two. It stops early if either runs out."""
    return map(next, map((iter(if_false), iter(if_true)).__getitem__, choices))


def pack_strings(strings: Sequence[bytes], max_planes: int = MAX_PLANES) -> Strings:
    commonest = Counter(filter(None, map(len, strings))).most_common(1)
    width, count = commonest[0] if commonest else (0, 0)
    prefix, planes, zero_is_empty, odd = b"", [], False, strings
    if count >= MIN_PLANE_BYTES and width <= max_planes:
        prefix = commonprefix([each for each in strings if len(each) == width]) or b""  # noqa: RUF071
        zero = prefix.ljust(width, b"\0")
        if zero_is_empty := zero not in strings:
            strings = [each or zero for each in strings]
        rows = b"".join(each for each in strings if len(each) == width)
        planes = [shrink(rows[at::width]) for at in range(len(prefix), width)]
        odd = [each for each in strings if len(each) != width]
    lengths = msgspec.msgpack.encode(list(map(len, strings)))
    return Strings(shrink(lengths), prefix, planes, zero_is_empty, shrink(b"".join(odd)))


def unpack_strings(strings: Strings, max_count: int, expander: Expander) -> list[bytes]:
    lengths = _unpack_counts(strings.lengths, max_count, expander)
    width = len(strings.prefix) + len(strings.planes)
    odd = _cut(expander.expand(strings.odd), [length for length in lengths if length != width or not width])
    if not width:
        return odd
    if width > MAX_PLANES:
        raise ValueError("a column has too many planes")
    count, zero = len(lengths) - len(odd), strings.prefix.ljust(width, b"\0")
    expander.charge(count * len(strings.prefix))
    rows = bytearray(zero * count)
    for at, plane in enumerate(strings.planes, len(strings.prefix)):
        if len(column := expander.expand(plane)) != count:
            raise ValueError("a column's planes differ in length")
        rows[at::width] = column
    usual = _cut(bytes(rows), [width] * count)
    if strings.zero_is_empty:
        usual = [b"" if each == zero else each for each in usual]
    return list(interleave(map(width.__eq__, lengths), odd, usual))


def pack_column(rows: Iterable[bytes]) -> Column:
    values, runs = [b""], [0]
    for value, run in groupby(rows):
        if value or len(values) > 1:
            values.append(value)
            runs.append(0)
        runs[-1] = len(list(run))
    changes = sorted(zip(values, runs, [*values[1:], b""], strict=True), key=itemgetter(0))
    _, sorted_runs, successors = zip(*changes, strict=True)
    return Column(shrink(msgspec.msgpack.encode(sorted_runs)), pack_strings(successors))


def unpack_column(column: Column, rows: int, expander: Expander) -> Iterator[bytes]:
    sorted_runs = _unpack_counts(column.runs, rows + 1, expander)
    successors = unpack_strings(column.successors, rows + 1, expander)
    if sum(sorted_runs) != rows or len(sorted_runs) != len(successors):
        raise ValueError("a column has the wrong number of rows")
    changes_from = defaultdict[bytes, list[int]](list)
    for change, value in enumerate(sorted(successors)):
        changes_from[value].append(change)
    for changes in changes_from.values():
        changes.reverse()
    values, runs, value = [], [], b""
    for _ in successors:
        change = changes_from[value].pop()
        values.append(value)
        runs.append(sorted_runs[change])
        value = successors[change]
    expander.charge(rows + sum(map(mul, runs, map(len, values))))
    return chain.from_iterable(map(repeat, values, runs))


def _unpack_counts(section: bytes, max_count: int, expander: Expander) -> list[int]:
    encoded = expander.expand(section)
    if len(encoded) > 5 * (max_count + 1):
        raise ValueError("a column has too many rows")
    counts = _decode_counts(encoded)
    expander.charge(ROW_BYTES * len(counts))
    return counts


def _cut(data: bytes, lengths: list[int]) -> list[bytes]:
    if sum(lengths) != len(data):
        raise ValueError("a column's lengths do not add up")
    return [data[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]
