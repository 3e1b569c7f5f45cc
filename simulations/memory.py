"""Memory over a simulated hour of 8 players at 60 Hz. All eight nodes share the process that is measured.

python -m simulations.memory
"""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil
from rich.progress import track

from meshnode.sim import Match
from simulations import report

PLAYERS = 8
SAMPLES = 120
ROWS = 6


class Sample(NamedTuple):
    minute: float
    ticks: int
    resident_mib: float
    objects: int  # Python's allocated blocks


def samples(seconds: float, players: int = PLAYERS, **settings: int) -> Iterator[Sample]:
    match = Match(players, delay_ms=25, **settings)
    match.every(0.1, lambda: [player.input(payload=match.random.randbytes(13)) for player in match])
    match.every(1, lambda: [player.send(match.random.randbytes(100)) for player in match])
    for _ in range(SAMPLES):
        match.run_for(seconds / SAMPLES)
        # The players stand in for games, and keep all they are given. That is not the nodes' memory.
        hashes = {}
        for player in match:
            assert all(hashes.setdefault(tick.number, tick.hash) == tick.hash for tick in player.ticks)
            del player.ticks[:], player.messages[:], player.notices[:]
        resident_mib = psutil.Process().memory_info().rss / 2**20
        yield Sample(match.now_ns / 60e9, match[0].tick + 1, resident_mib, sys.getallocatedblocks())


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    taken = list(track(samples(1.2 if options.quick else 3600), total=SAMPLES, transient=True))
    stretches = [taken[start : start + SAMPLES // ROWS] for start in range(0, SAMPLES, SAMPLES // ROWS)]
    report.table(
        f"{PLAYERS} nodes in one process, 60 Hz, 25 ms one way: the peak of each stretch",
        ["up to minute", "ticks", "resident MiB", "Python objects"],
        [
            (
                stretch[-1].minute,
                f"{stretch[-1].ticks:,}",
                f"{max(each.resident_mib for each in stretch):.1f}",
                f"{max(each.objects for each in stretch):,}",
            )
            for stretch in stretches
        ],
    )
    with report.plot(options.out, "memory") as axes:
        axes.plot([each.minute for each in taken], [each.resident_mib for each in taken])
        axes.set(xlabel="simulated minutes", ylabel=f"resident MiB of {PLAYERS} nodes")
        axes.set_ylim(0, 1.2 * max(each.resident_mib for each in taken))


if __name__ == "__main__":
    main()
