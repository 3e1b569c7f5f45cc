"""One member's items, from the game's verb until they are final.

Items are numbered, and kept until the ledger has passed their number. A new epoch sends the rest
again, so each takes effect exactly once and in order.
"""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from meshnode.ticks.items import MAX_BATCH_ITEMS, Batch, Input, Item, Post
from meshnode.ticks.records import MAX_MESSAGE_BYTES, pack_messages

MAX_OUTBOX_ITEMS = 65_536
BATCH_TARGET_BYTES = 1 << 19  # a batch stops growing here, so with its last item it stays under 2 MiB
_MESSAGE_OVERHEAD_BYTES = 4
_ITEM_BYTES = 64


def _size(item: Item) -> int:
    if isinstance(item, Post):
        return len(item.packed)
    return _ITEM_BYTES + len(item.payload) if isinstance(item, Input) else _ITEM_BYTES


class Outbox:
    def __init__(self, window_bytes: int) -> None:
        self._window_bytes = window_bytes
        self._items: deque[Item] = deque()
        self._settled: deque[Item] = deque(maxlen=256)
        self._first = 0  # the number of _items[0]
        self._taken = 0  # how many of _items went out in this epoch
        self._loose: list[bytes] = []  # messages that will share one Post
        self._loose_bytes = 0
        self._posted_bytes = 0

    @property
    def has_room(self) -> bool:
        return self._posted_bytes + self._loose_bytes < self._window_bytes and not self.is_full

    @property
    def is_full(self) -> bool:
        return len(self._items) >= MAX_OUTBOX_ITEMS

    @property
    def has_unsent(self) -> bool:
        return self._taken < len(self._items) or bool(self._loose)

    @property
    def is_empty(self) -> bool:
        return not self._items and not self._loose

    @property
    def settled_count(self) -> int:
        return self._first

    @property
    def _loose_room_bytes(self) -> int:
        return min(self._window_bytes - self._posted_bytes, BATCH_TARGET_BYTES) - self._loose_bytes

    def add(self, item: Item) -> None:
        self._pack_loose()
        self._items.append(item)

    def send(self, messages: Sequence[bytes]) -> int:
        """Queue the first messages that there is room for, and return how many."""
        size = sum(map(len, messages)) + _MESSAGE_OVERHEAD_BYTES * len(messages)
        if size < self._loose_room_bytes and not self.is_full:  # as a rule, all fit
            self._loose += messages
            self._loose_bytes += size
            return len(messages)
        taken = 0
        while taken < len(messages) and self.has_room:
            room, start, size = self._loose_room_bytes, taken, 0
            while taken < len(messages) and size < room:
                length = len(messages[taken])
                if length > MAX_MESSAGE_BYTES:
                    if taken == 0:
                        raise ValueError(f"a message of {length} bytes is over the limit of 1 MiB")
                    messages = messages[:taken]  # the next call refuses it
                    break
                size += length + _MESSAGE_OVERHEAD_BYTES
                taken += 1
            self._loose += messages[start:taken]
            self._loose_bytes += size
            if self._loose_bytes >= BATCH_TARGET_BYTES:
                self._pack_loose()
        return taken

    def take(self) -> Batch:
        """The next items that have not gone out in this epoch."""
        self._pack_loose()
        batch, size = Batch(self._first + self._taken, []), 0
        for item in islice(self._items, self._taken, self._taken + MAX_BATCH_ITEMS):
            batch.items.append(item)
            size += _size(item)
            if size >= BATCH_TARGET_BYTES:
                break
        self._taken += len(batch.items)
        return batch

    def settle(self, next_item: int) -> None:
        """Forget the items before number `next_item`, which are final."""
        while self._first < next_item and self._items:
            item = self._items.popleft()
            if isinstance(item, Post):
                self._posted_bytes -= len(item.packed)
            else:
                self._settled.append(item)
            self._first += 1
            self._taken = max(0, self._taken - 1)

    def rewind(self, next_item: int | None = None) -> None:
        """Count every item from number `next_item` on as not yet sent.

        A handover that left this member out may undo items that it saw settle. Those are never
        messages: a member whose game was given more than stands does not come back.
        """
        if next_item is not None:
            self.settle(next_item)
            for _ in range(min(self._first - next_item, len(self._settled))):
                self._items.appendleft(self._settled.pop())
            self._first = next_item
        self._taken = 0

    def _pack_loose(self) -> None:
        if self._loose:
            post = Post(pack_messages(self._loose))
            self._items.append(post)
            self._posted_bytes += len(post.packed)
            self._loose, self._loose_bytes = [], 0
