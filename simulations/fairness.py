"""Who comes first among simultaneous inputs, and whether draws are even. Seat 3 cheats. 25 ms one way.

python -m simulations.fairness

In each of 10,000 ticks every player gives an input, and the tick's `order` says who is first. The players
also send a message at one instant in every fifth tick, and ask for a draw in every tick.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import erfc, exp, pi, sqrt

from meshnode.sim import Match
from simulations import report
from simulations.attacks import ATTACKS, CHEAT, attacked

TICKS = 10_000
TICK_RATE = 60
MESSAGE_EVERY = 5
BINS = 16
# Forkers are evicted within a second, and the scheduler has no seat.
CHEATS = [name for name in ATTACKS if "fork" not in name and name not in ("twins", "adversarial scheduler")]


@dataclass
class Firsts:
    inputs: list[float]  # each seat's share, in points
    messages: list[float]
    draws: list[bytes]


def chi_square(values: Sequence[bytes]) -> tuple[float, float]:
    """Of the values' first four bits, and the chance that an even source does at least as badly."""
    counts, expected = Counter(value[0] % BINS for value in values), len(values) / BINS
    statistic = sum((counts[each] - expected) ** 2 / expected for each in range(BINS))
    # The tail of the distribution has this closed form for an odd number of degrees of freedom.
    chance, term = erfc(sqrt(statistic / 2)), sqrt(2 * statistic / pi) * exp(-statistic / 2)
    for odd in range(3, BINS, 2):
        chance, term = chance + term, term * statistic / odd
    return statistic, chance


def race(match: Match, ticks: int) -> Firsts:
    match.run_until(lambda: match[0].tick >= 0)
    seats, numbers, rate = range(len(match)), count(), match.terms.settings.tick_rate

    def frame() -> None:
        number = next(numbers)
        match[0].draw(str(number))
        for player in match:
            player.input(payload=b"grab")
            if number % MESSAGE_EVERY == 0:
                player.send(b"%d" % number)

    match.every(1 / rate, frame)
    match.run_until(lambda: match[0].tick >= ticks + rate, timeout_s=2 * ticks / rate + 10)
    led = Counter(tick.record.order[0] for tick in match[0].ticks[rate : ticks + rate])
    won = Counter({message.data: message.sender for message in reversed(match[0].messages)}.values())
    return Firsts(
        *([100 * firsts[seat] / firsts.total() for seat in seats] for firsts in (led, won)),
        # Draws that one round settles share its beacon, but each hashes its own id into it.
        [draw.value for draw in match[0].draws[:ticks]],
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    names, ticks = (CHEATS[:1], 40) if options.quick else (CHEATS, TICKS)
    results = {
        name: race(attacked(name, delay_ms=25, jitter_ms=2, tick_rate=TICK_RATE), ticks) for name in names
    }
    rows = []
    for name, result in results.items():
        statistic, chance = chi_square(result.draws)
        shares = [" ".join(f"{share:4.1f}" for share in each) for each in (result.inputs, result.messages)]
        rows.append((name, *shares, f"{statistic:.1f}", f"{chance:.2f}"))
    report.table(
        f"{ticks:,} ticks; a seat's share is 25%",
        [
            f"seat {CHEAT} is",
            "% first input, seats 0 to 3",
            "% first message",
            f"draws: chi-square, {BINS} bins",
            "p",
        ],
        rows,
    )
    with report.plot(options.out, "fairness", panels=2) as panels:
        for axes, kind in zip(panels, ("inputs", "messages"), strict=True):
            axes.axvspan(23, 27, color="0.92")
            for seat in range(4):
                shares = [getattr(result, kind)[seat] for result in results.values()]
                axes.plot(shares, names, "x" if seat == CHEAT else ".", label=f"seat {seat}")
            axes.set(xlabel=f"% first among simultaneous {kind}")
        panels[1].set_yticks([])
        panels[0].legend()


if __name__ == "__main__":
    main()
