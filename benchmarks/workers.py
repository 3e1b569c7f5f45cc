"""Run one function in several fresh processes at once."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

_barrier = None


def _keep(barrier):
    global _barrier
    _barrier = barrier


def _call(work, index, arguments):
    return work(index, _barrier, *arguments)


def run_workers(work, count, *arguments):
    """The results of `work(index, barrier, *arguments)`. Each must wait at the barrier at least once."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(count, timeout=120)
    with ProcessPoolExecutor(count, context, _keep, (barrier,)) as pool:
        return list(pool.map(_call, [work] * count, range(count), [arguments] * count))
