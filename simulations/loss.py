"""What lost packets cost, and what one distant player does. 60 Hz, 25 ms one way.

python -m simulations.loss
"""

from collections.abc import Sequence

from meshnode.sim import Match
from simulations import report
from simulations.measure import percentile, play

DELAY_MS = 25
DISTANT_RTT_MS = 300


def lossy(players: int, loss: float, seconds: float) -> list[object]:
    match = Match(players, delay_ms=DELAY_MS, loss=loss)
    result = play(match, seconds)
    match.assert_agreed()
    finals = [percentile(result.final_ms, share) for share in (0.5, 0.99)]
    return [players, f"{loss:.0%}", *finals, f"{result.landed_share(range(players)):.1%}", result.kbit_per_s]


def distant(players: int, seconds: float) -> list[object]:
    match, far = Match(players, delay_ms=DELAY_MS), players - 1
    match.set_link(far, delay_ms=DISTANT_RTT_MS / 2)
    result = play(match, seconds, watched=range(far), warm_up=3)
    match.assert_agreed()
    return [
        players,
        f"{result.ticks_per_s:.1f}",
        percentile(result.final_ms, 0.5),
        f"{result.landed_share([far]):.1%}",
        match[far].engine.input_delay,
    ]


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    counts, losses, seconds = (
        ([2], [0.05], 1) if options.quick else ([2, 4, 8], [0, 0.01, 0.05, 0.1, 0.2], 20)
    )
    rows = {count: [lossy(count, loss, seconds if loss else 2) for loss in losses] for count in counts}
    report.table(
        "Loss on every link",
        ["players", "loss", "final p50 ms", "final p99 ms", "inputs landed", "kbit/s up"],
        [row for count in counts for row in rows[count]],
    )
    report.table(
        f"One player at {DISTANT_RTT_MS} ms round trip",
        ["players", "others' ticks/s", "others' final p50 ms", "its inputs landed", "its input delay"],
        [distant(count, seconds) for count in counts],
    )
    with report.plot(options.out, "loss", panels=2) as panels:
        for axes, column, title in zip(panels, (2, 3), ("median", "p99"), strict=True):
            for count in counts:
                finals = [row[column] for row in rows[count]]
                axes.plot([100 * loss for loss in losses], finals, "o-", label=f"{count} players")
            axes.set(xlabel="% of packets lost", ylabel="ms until final", title=title, ylim=0)
        panels[0].legend()


if __name__ == "__main__":
    main()
