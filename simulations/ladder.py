"""Which rung of the ladder each mix of routers lands on, and what a dying path or relay costs.

python -m simulations.ladder
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

from meshnode.sim.nat import Kind
from meshnode.sim.nat_match import LadderMatch
from meshnode.ticks.stream import Tick
from simulations.report import options, plot, table

DELAY_MS = 20
MIXES: list[list[Kind]] = [
    ["open", "open"],
    ["cone", "cone"],
    ["open", "symmetric"],
    ["cone", "symmetric"],
    ["symmetric", "symmetric"],
    ["cone", "no-udp"],
    ["open", "symmetric", "symmetric"],
    ["cone", "cone", "symmetric"],
    ["cone", "cone", "cone", "symmetric"],
    ["cone", "cone", "cone", "no-udp"],
    ["cone", "cone", "symmetric", "symmetric"],
]
MISHAPS: list[tuple[str, list[Kind], Callable[[LadderMatch], object]]] = [
    ("the relay dies", ["cone", "cone"], LadderMatch.kill_relay),
    ("the punched path dies", ["cone", "cone"], lambda match: match.partition([0], [1])),
    ("one of three paths dies", ["cone"] * 3, lambda match: match.partition([0], [1])),
    ("a router forgets its ports", ["cone", "cone"], lambda match: match.router(0).forget()),
    ("UDP gets blocked", ["cone", "cone"], lambda match: setattr(match.router(0), "kind", "no-udp")),
    ("the other player is killed", ["cone", "cone"], lambda match: match.kill(1)),
    ("the relay restarts", ["symmetric", "symmetric"], LadderMatch.restart_relay),
]


def start(nats: Sequence[Kind]) -> LadderMatch:
    match = LadderMatch(len(nats), nats=nats, delay_ms=DELAY_MS, tick_rate=30)
    match.run_until(lambda: all(player.started for player in match))
    return match


def paths(match: LadderMatch) -> str:
    alive = [index for index, host in match.hosts.items() if host.is_alive]
    counts = Counter(match.path(one, other) for one, other in combinations(alive, 2))
    return ", ".join(f"{count} {path}" for path, count in counts.items())


def longest_pause_s(match: LadderMatch, mishap: Callable[[LadderMatch], object]) -> float:
    """The longest wait for a tick that node 0 has in the eight seconds after a mishap."""
    match.run_until(tick=30)
    times_ns = [match.now_ns]
    match[0].observers.append(lambda event: isinstance(event, Tick) and times_ns.append(match.now_ns))
    mishap(match)
    match.run_for(8)
    return max(later - earlier for earlier, later in pairwise([*times_ns, match.now_ns])) / 1e9


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv)
    rungs, pauses = [], []
    for nats in MIXES[1:5:3] if given.quick else MIXES:
        match = start(nats)
        started, start_ms = match[0].started, match.now_ns / 1e6
        assert started is not None
        match.run_until(tick=30)
        match.assert_agreed()
        rungs.append((" ".join(nats), started.mode, paths(match), start_ms))
    for name, nats, mishap in MISHAPS[1:2] if given.quick else MISHAPS:
        match = start(nats)
        pause_ms = 1000 * longest_pause_s(match, mishap)
        match.assert_agreed()
        pauses.append((name, " ".join(nats), paths(match), pause_ms))
    table(f"The start, {DELAY_MS} ms each way", ("routers", "runs as", "paths", "starts after, ms"), rungs)
    table("Mishaps at 30 Hz", ("mishap", "routers", "paths afterwards", "longest pause, ms"), pauses)

    with plot(given.out, "ladder", panels=2) as (left, right):
        for mode, label in (("mesh", "mesh"), ("relay", "signed chain")):
            rows = [row for row in rungs if row[1] == mode]
            left.barh([row[0] for row in rows], [row[-1] for row in rows], label=label)
        left.legend()
        left.set_xlabel("from launch to the start, ms")
        right.barh([row[0] for row in pauses], [row[-1] for row in pauses], color="gray")
        right.set_xlabel("longest wait for a tick, ms")
        for axes in (left, right):
            axes.invert_yaxis()


if __name__ == "__main__":
    main()
