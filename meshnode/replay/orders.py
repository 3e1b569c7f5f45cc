"""Fair orders, at log2(n!) bits for every 2n ticks.

Ticks take turns through the rotations of one shuffle, so only the shuffle is stored, with the number
of ticks that follow from it. No compressor can shorten a shuffle, so it is turned into its Lehmer
code: a digit in base n picks who is first, one in base n - 1 who is next, and so on. The digits of each
base are packed as many to a byte as fit. Orders that follow no such rule are shuffles of one tick each.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, product, zip_longest
from typing import Annotated

from msgspec import Meta, Struct

from meshnode.replay.sections import Expander, shrink
from meshnode.trust.terms import MAX_PLAYERS

Order = tuple[int, ...]


class Orders(Struct, array_like=True):
    lengths: bytes  # one byte for each shuffle
    digits: Annotated[list[bytes], Meta(max_length=MAX_PLAYERS)]  # a section for each base from 2 up


def pack_orders(lineups: Iterable[Iterable[Order]]) -> Orders:
    lengths, digits_by_base = bytearray(), defaultdict[int, list[int]](list)
    for orders in lineups:
        expected: Iterator[Order] = iter(())
        for order in orders:
            if order == next(expected, None):
                lengths[-1] += 1
                continue
            lengths.append(1)
            expected = map(partial(_turn, order), range(1, 2 * len(order)))
            waiting = sorted(order)
            for seat in order[:-1]:
                digits_by_base[len(waiting)].append(waiting.index(seat))
                waiting.remove(seat)
    sections = [shrink(_pack_digits(base, digits)) for base, digits in sorted(digits_by_base.items())]
    return Orders(shrink(bytes(lengths)), sections)


class OrderReader:
    def __init__(self, orders: Orders, expander: Expander) -> None:
        self._lengths = iter(expander.expand(orders.lengths))
        self._digits = [
            chain.from_iterable(map(_groups(base).__getitem__, expander.expand(section)))
            for base, section in enumerate(orders.digits, 2)
        ]

    def read(self, players: Order, count: int) -> list[Order]:
        """The next `count` orders, which are of these players. Damage gives another number, or raises."""
        orders: list[Order] = []
        digits = [self._digits[base - 2] for base in range(len(players), 1, -1)]
        for length, *code in zip(self._lengths, *digits, strict=False):
            orders += _turns(players, tuple(code), length)
            if len(orders) >= count or not length:
                break
        return orders


def _turn(shuffle: Order, place: int) -> Order:
    """Part of the file format: it must stay as it is, even if matches come to take turns differently."""
    rotation = shuffle[place // 2 :] + shuffle[: place // 2]
    return rotation[::-1] if place % 2 else rotation


@lru_cache(maxsize=256)
def _turns(players: Order, code: tuple[int, ...], length: int) -> list[Order]:
    waiting = list(players)
    shuffle = (*map(waiting.pop, code), *waiting)
    return [_turn(shuffle, place) for place in range(length)]


def _pack_digits(base: int, digits: Sequence[int]) -> bytes:
    groups = _groups(base)
    byte_of = {group: byte for byte, group in enumerate(groups)}
    return bytes(map(byte_of.__getitem__, zip_longest(*[iter(digits)] * len(groups[0]), fillvalue=0)))


@cache
def _groups(base: int) -> list[tuple[int, ...]]:
    """The digits that each value of a byte stands for."""
    per_byte = max(count for count in range(1, 9) if base**count <= 256)
    return list(product(range(base), repeat=per_byte))
