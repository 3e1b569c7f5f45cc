"""Lets nodes that fill one machine's processors take turns.

Linux runs a process as soon as a packet wakes it, so such nodes keep interrupting each other for a packet
or two, each time with cold caches. One that first goes to the back of the queue reads more at once. Behind
any other busy program that would only cost time, so it is done while the nodes alone use most processors.
"""

import os
import sys
from collections.abc import Callable
from time import process_time_ns

from meshnode.units import MS_NS

REVIEW_NS = 250 * MS_NS
CROWDED_SHARE = 0.75
YIELDS = 3  # each lets only some of the others by


class Courtesy:
    def __init__(self, count_nodes: Callable[[], int], now_ns: int) -> None:
        """`count_nodes` says how many processes on this machine do the same work as this one, itself too."""
        self._count_nodes = count_nodes
        self._is_crowded = False
        self._reviewed_ns, self._used_ns = now_ns, process_time_ns()

    def wait_in_line(self, now_ns: int) -> None:
        if sys.platform != "linux":
            return
        if (elapsed_ns := now_ns - self._reviewed_ns) > REVIEW_NS:
            used_ns = process_time_ns()
            cores_in_use = self._count_nodes() * (used_ns - self._used_ns) / elapsed_ns
            self._is_crowded = cores_in_use > CROWDED_SHARE * len(os.sched_getaffinity(0))
            self._reviewed_ns, self._used_ns = now_ns, used_ns
        if self._is_crowded:
            for _ in range(YIELDS):
                os.sched_yield()
