"""How long an input takes to be final, against the number of players and the delay. 60 Hz, no loss.

python -m simulations.latency
"""

from collections.abc import Sequence

from meshnode.sim import Match
from simulations import report
from simulations.measure import percentile, play

DELAY_MS = 25
PLAYERS = 8
COLUMNS = ["provisional", "final p50", "final p99", "elections only p50", "elections only p99", "kbit/s up"]


def measure(players: int, delay_ms: float, seconds: float) -> list[float]:
    early, plain = (
        play(Match(players, delay_ms=delay_ms, early_decision=early), seconds, warm_up=1 + delay_ms / 50)
        for early in (True, False)
    )
    finals = [percentile(each.final_ms, share) for each in (early, plain) for share in (0.5, 0.99)]
    return [max(early.provisional_ms), *finals, early.kbit_per_s]


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    counts, delays_ms, seconds = [2, 3, 4, 8, 16, 32], [1, 10, 25, 50, 100], 3.0
    if options.quick:
        counts, delays_ms, seconds = [2, 3], [10], 0.3
    crowd = 2 if options.quick else PLAYERS
    by_count = [[count, *measure(count, DELAY_MS, seconds * min(1, 12 / count))] for count in counts]
    by_delay = [[delay_ms, *measure(crowd, delay_ms, seconds)] for delay_ms in delays_ms]
    sweeps = [
        ("players", f"{DELAY_MS} ms one way", by_count),
        ("ms one way", f"{crowd} players", by_delay),
    ]
    for name, title, rows in sweeps:
        report.table(f"Milliseconds from sending an input, with {title}", [name, *COLUMNS], rows)
    with report.plot(options.out, "latency", panels=2) as panels:
        for axes, (name, title, rows) in zip(panels, sweeps, strict=True):
            for column, label in ((4, "final, elections only"), (2, "final"), (1, "provisional")):
                axes.plot([row[0] for row in rows], [row[column] for row in rows], "o-", label=label)
            axes.set(xlabel=name, ylabel="median ms", title=title, ylim=0)
        panels[1].legend()


if __name__ == "__main__":
    main()
