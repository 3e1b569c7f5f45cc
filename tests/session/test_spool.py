import random
import tracemalloc

import pytest

from meshnode.session import spool
from meshnode.session.spool import Spool


def test_order_holds_as_items_move_between_memory_and_disk(monkeypatch):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 2000)
    queue, rng, put, taken = Spool(), random.Random(1), 0, []
    for _ in range(300):
        for _ in range(rng.randrange(20)):
            queue.put(put, 8)
            put += 1
        taken += [queue.take() for _ in range(min(len(queue), rng.randrange(24)))]
    taken += [queue.take() for _ in range(len(queue))]
    assert taken == list(range(put))


def test_memory_is_bounded():
    queue = Spool()
    tracemalloc.start()
    for number in range(400):
        queue.put(number.to_bytes(100_000), 100_000)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 2 * spool.MAX_MEMORY_BYTES
    assert [int.from_bytes(queue.take()) for _ in range(400)] == list(range(400))


def test_the_disk_limit_refuses_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(spool, "MAX_DISK_BYTES", 100)
    queue = Spool()
    queue.put(b"a" * 200, 200)
    with pytest.raises(OSError, match="limit"):
        queue.put(b"b", 1)
    assert (len(queue), queue.take()) == (1, b"a" * 200)
