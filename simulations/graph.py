"""A picture of the event graph of a simulated match, with its rounds and famous witnesses.

python -m simulations.graph
"""

from collections.abc import Sequence

from matplotlib.lines import Line2D

from meshnode.sim import Match
from simulations import report

ROUNDS = range(6, 10)
PLAYERS = 4


def main(argv: Sequence[str] | None = None) -> None:
    options = report.options(__doc__, argv)
    match = Match(PLAYERS, delay_ms=25, jitter_ms=10, tick_rate=20)
    match.set_link(3, delay_ms=90)  # so that some of its witnesses come too late to be famous
    match.run_until(tick=30)
    epoch = match[0].engine.attendance.sitting.current
    rounds, fame = epoch.hashgraph.rounds.rounds, epoch.hashgraph.fame
    events = [event for chain in epoch.gossip.graph.chains for event in chain if event.round in ROUNDS]
    is_famous = {
        witness: fame.is_famous(number, flag)
        for number in ROUNDS
        for flag, witness in rounds[number].witnesses.items()
    }

    def seats(number: int, famous: bool) -> str:
        chosen = [each for each in is_famous if each.round == number and is_famous[each] == famous]
        return " ".join(sorted(str(each.creator) for each in chosen))

    report.table(
        "Player 3 is 90 ms from the others, who are 25 ms apart",
        ["round", "events", "famous witnesses", "other witnesses"],
        [(n, sum(event.round == n for event in events), seats(n, True), seats(n, False)) for n in ROUNDS],
    )
    with report.plot(options.out, "graph") as axes:
        place = {event: (event.timestamp_ns / 1e6, event.creator) for event in events}
        for event, point in place.items():
            for parent in filter(place.__contains__, event.parents):
                axes.plot(*zip(place[parent], point, strict=True), color="0.8", linewidth=0.7, zorder=0)
            marker, size = {True: ("*", 17), False: ("s", 9), None: ("o", 6)}[is_famous.get(event)]
            axes.plot(*point, marker, markersize=size, color=f"C{event.round - ROUNDS[0]}")
        keys = [Line2D([], [], color=f"C{n - ROUNDS[0]}", linewidth=5, label=f"round {n}") for n in ROUNDS]
        for marker, label in (("*", "famous witness"), ("s", "other witness"), ("o", "event")):
            keys.append(Line2D([], [], color="k", marker=marker, linestyle="", label=label))
        axes.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        axes.set(xlabel="ms since the start", ylabel="player", yticks=range(PLAYERS))
        axes.invert_yaxis()


if __name__ == "__main__":
    main()
