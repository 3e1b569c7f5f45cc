"""The only randomness that a game may use: xoshiro128** 1.1, the same in every language and release."""

import struct
from collections.abc import MutableSequence, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

WORD = 0xFFFFFFFF


class Random:
    """Numbers that follow from the first 16 bytes of a tick's seed or a draw's value."""

    __slots__ = ("_words",)

    def __init__(self, seed: bytes) -> None:
        self._words: tuple[int, ...] = struct.unpack_from("<4I", seed)

    def next_u32(self) -> int:
        a, b, c, d = self._words
        scrambled = b * 5 & WORD
        c ^= a
        d ^= b
        self._words = (a ^ d, b ^ c, c ^ (b << 9 & WORD), (d << 11 | d >> 21) & WORD)
        return (scrambled << 7 | scrambled >> 25) * 9 & WORD

    def below(self, bound: int) -> int:
        """From 0 up to `bound`, without bias. Bounds over 2^32 take more words, the highest first."""
        if bound < 1:
            raise ValueError("there is nothing to choose from")
        words = max(1, ((bound - 1).bit_length() + 31) // 32)
        span = 1 << 32 * words
        while True:
            value = 0
            for _ in range(words):
                value = value << 32 | self.next_u32()
            if value < span - span % bound:
                return value % bound

    def random(self) -> float:
        return ((self.next_u32() >> 5) * 2**26 + (self.next_u32() >> 6)) / 2**53

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        if stop is None:
            start, stop = 0, start
        return start + step * self.below(-((start - stop) // step))

    def randint(self, low: int, high: int) -> int:
        return self.randrange(low, high + 1)

    def choice(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def shuffle(self, items: MutableSequence[Any]) -> None:
        for last in range(len(items) - 1, 0, -1):
            other = self.below(last + 1)
            items[last], items[other] = items[other], items[last]

    def sample(self, options: Sequence[T], k: int) -> list[T]:
        left = list(options)
        return [left.pop(self.below(len(left))) for _ in range(k)]
