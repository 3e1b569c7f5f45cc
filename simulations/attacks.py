"""What three honest players notice when the fourth cheats. 60 Hz, 25 ms one way.

python -m simulations.attacks
"""

from collections.abc import Sequence

from meshnode.game.player import assert_agreed
from meshnode.sim import Match
from meshnode.sim.dishonest import CHEATS, adversarial_scheduler
from simulations import report
from simulations.measure import percentile, play

HONEST, CHEAT = range(3), 3
ATTACKS = ["none", *CHEATS, "twins", "adversarial scheduler"]


def attacked(name: str, **options: object) -> Match:
    match = Match(4, nodes={CHEAT: CHEATS[name]} if name in CHEATS else {}, **options)
    if name == "twins":
        match.kill(CHEAT)
        for _ in range(2):
            match.spawn(CHEAT, entropy_seed=1)
        match.set_link(CHEAT, jitter_ms=5)  # or the two would hear the same, and never differ
    elif name == "adversarial scheduler":
        match.network.scheduler = adversarial_scheduler(seed=0)
    return match


def measure(name: str, seconds: float) -> list[object]:
    match = attacked(name, delay_ms=25)
    result = play(match, seconds, watched=HONEST, warm_up=1)
    assert_agreed(match[seat] for seat in HONEST)
    return [
        name,
        f"{result.ticks_per_s:.1f}",
        *(percentile(result.final_ms, share) for share in (0.5, 0.99)),
        f"{result.landed_share(HONEST):.1%}",
        "no" if CHEAT in match[0].ticks[-1].players else "yes",
    ]


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    rows = [measure(name, 0.5 if options.quick else 20) for name in ATTACKS[: 2 if options.quick else None]]
    report.table(
        "One of four attacks; the honest three agree in every row",
        ["attack", "ticks/s", "final p50 ms", "final p99 ms", "honest inputs landed", "evicted"],
        rows,
    )
    with report.plot(options.out, "attacks", height=4) as axes:
        for column, label in ((3, "p99"), (2, "median")):
            axes.barh([row[0] for row in rows], [row[column] for row in rows], label=label)
        axes.set(xlabel="ms until an honest input is final")
        axes.invert_yaxis()
        axes.legend()


if __name__ == "__main__":
    main()
