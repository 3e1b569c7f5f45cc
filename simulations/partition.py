"""Who goes on while the network is split, and how soon all play again once it heals. 25 ms one way.

python -m simulations.partition
"""

from collections.abc import Sequence
from typing import NamedTuple

from meshnode.sim import Match
from meshnode.sim.notarized import NotarizedMatch
from meshnode.ticks.records import MISSING
from simulations import report

SPLIT_S, HEAL_S = 2, 8
SPLITS: dict[str, tuple[type[Match], int, list[int]]] = {
    "1 | 1": (Match, 2, [1]),
    "1 | 1, relay on the left": (NotarizedMatch, 2, [1]),
    "2 | 1": (Match, 3, [2]),
    "3 | 1": (Match, 4, [3]),
    "2 | 2": (Match, 4, [2, 3]),
    "5 | 3": (Match, 8, [5, 6, 7]),
    "6 | 2": (Match, 8, [6, 7]),
}


class Split(NamedTuple):
    left: list[tuple[float, int]]  # seconds, and the newest tick of one player on that side
    right: list[tuple[float, int]]
    recovery_s: float  # from healing until a tick has an input of everyone who is still in the match
    ended: int


def split(kind: type[Match], players: int, right: list[int], tick_rate: int) -> Split:
    match = kind(players, delay_ms=25, tick_rate=tick_rate)
    curves: list[list[tuple[float, int]]] = [[], []]

    def sample() -> None:
        for curve, seat in zip(curves, (0, right[0]), strict=True):
            curve.append((match.now_ns / 1e9, match[seat].tick))

    match.every(0.01, sample)
    match.run_for(SPLIT_S)
    cut_off = [match.keys[seat] for seat in right]
    match.network.partition([cut_off, match.network.hosts.keys() - cut_off])
    match.run_for(HEAL_S - SPLIT_S)
    match.heal()
    newest = match[0].tick

    def all_play() -> bool:
        tick = match[0].ticks[-1]
        is_full = len(tick.players) == len(match.running) and MISSING not in tick.record.statuses
        return tick.number > newest and is_full

    match.run_until(all_play)
    recovery_s = match.now_ns / 1e9 - HEAL_S
    match.run_for(1)
    match.assert_agreed()
    return Split(*curves, recovery_s, players - len(match.running))


def pause_s(curve: list[tuple[float, int]]) -> float:
    """The longest time without a new tick, from the split on."""
    since: dict[int, float] = {}
    return max(second - since.setdefault(tick, second) for second, tick in curve if second >= SPLIT_S)


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    names = ["1 | 1", "2 | 1"] if options.quick else list(SPLITS)
    results = {name: split(*SPLITS[name], tick_rate=10 if options.quick else 60) for name in names}
    report.table(
        f"Split for {HEAL_S - SPLIT_S} s",
        ["sides", "left pauses, s", "right pauses, s", "all play again after, s", "players ended"],
        [
            (
                name.replace("|", "and"),
                f"{pause_s(each.left):.2f}",
                f"{pause_s(each.right):.2f}",
                f"{each.recovery_s:.2f}",
                each.ended,
            )
            for name, each in results.items()
        ],
    )
    shown = names if options.quick else ["3 | 1", "2 | 1", "2 | 2"]
    with report.plot(options.out, "partition", panels=len(shown), height=3) as panels:
        for axes, name in zip(panels, shown, strict=True):
            axes.axvspan(SPLIT_S, HEAL_S, color="0.92")
            axes.plot(*zip(*results[name].left, strict=True), label="left side")
            axes.plot(*zip(*results[name].right, strict=True), "--", label="right side")
            axes.set(xlabel="seconds", title=name)
        panels[0].set(ylabel="newest final tick")
        panels[0].legend()


if __name__ == "__main__":
    main()
