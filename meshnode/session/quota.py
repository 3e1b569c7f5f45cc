"""How much of one member's payloads a round applies. Reads only the ordered stream.

All that a member has in one round was in its outbox at once, so an honest one never comes near this. Without
it, millions of tiny items or messages would hold every node up for longer than the drop timeout.
"""

from collections import Counter

from meshnode.ticks.items import Batch, Post, decode_batch
from meshnode.ticks.outbox import MAX_OUTBOX_ITEMS
from meshnode.ticks.records import count_messages

MAX_ROUND_ITEMS = MAX_OUTBOX_ITEMS + 8192  # inputs and reports go into a full outbox too
UNCOUNTED_BYTES = 1 << 16  # the usual round is smaller, and pays nothing for the counting
_MESSAGES_PER_KIB = 256  # of the window, since each has a length of 4 bytes


class RoundQuota:
    def __init__(self, window_kib: int) -> None:
        self._most = MAX_ROUND_ITEMS + window_kib * _MESSAGES_PER_KIB
        self._used = Counter[int]()

    def renew(self) -> None:
        self._used.clear()

    def read(self, seat: int, payload: bytes) -> Batch:
        """Empty once the member is past its quota."""
        if self._used[seat] <= self._most:
            batch = decode_batch(payload)
            self._used[seat] += sum(
                [1 + count_messages(item.packed) if type(item) is Post else 1 for item in batch.items]
            )
            if self._used[seat] <= self._most:
                return batch
        return Batch(0, [])
