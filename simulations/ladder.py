"""Which rung of the ladder each mix of routers lands on, and what a dying path or relay costs.

python -m simulations.ladder
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

from rich.console import Console
from rich.table import Table

from meshnode.sim.nat import Kind
from meshnode.sim.nat_match import LadderMatch
from meshnode.ticks.stream import Tick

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


def main() -> None:
    rungs = Table("routers", "runs as", "paths", "starts after", title=f"{DELAY_MS} ms each way")
    for nats in MIXES:
        match = start(nats)
        started, start_s = match[0].started, match.now_ns / 1e9
        assert started is not None
        match.run_until(tick=30)
        match.assert_agreed()
        rungs.add_row(" ".join(nats), started.mode, paths(match), f"{start_s:.2f} s")
    mishaps = Table("routers", "then", "longest pause", "paths afterwards")
    for name, nats, mishap in MISHAPS:
        match = start(nats)
        pause_s = longest_pause_s(match, mishap)
        match.assert_agreed()
        mishaps.add_row(" ".join(nats), name, f"{pause_s:.2f} s", paths(match))
    Console().print(rungs, mishaps)


if __name__ == "__main__":
    main()
