import sys

import pytest

from meshnode.net import courtesy
from meshnode.units import SECOND_NS


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's scheduler is helped")
def test_a_node_steps_back_only_while_nodes_fill_the_processors(monkeypatch):
    used_ns, yields = [0], []
    monkeypatch.setattr(courtesy, "process_time_ns", lambda: used_ns[0])
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr("os.sched_yield", lambda: yields.append(second))
    among_eight = courtesy.Courtesy(lambda: 8, 0)
    for second, share in enumerate([0.1, 0.24, 0.24, 0.12, 0.24], 1):  # in the fourth, a game is busy too
        used_ns[0] += int(share * SECOND_NS)
        among_eight.wait_in_line(second * SECOND_NS)
    assert yields == [2, 2, 2, 3, 3, 3, 5, 5, 5]
