"""Break the protocol on purpose, one rule at a time, and show that the checks notice.

python -m simulations.sabotage
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from meshnode.session.catchup import Follower
from meshnode.session.journal import Journal
from meshnode.sim.audit import Violation
from meshnode.sim.trial import Trial
from meshnode.ticks.outbox import Outbox
from meshnode.trust.checkpoint import may_hand_over
from meshnode.trust.terms import supermajority
from meshnode.voting.fame import Fame
from meshnode.voting.graphfile import NamedEvent, NamedGraph
from simulations import report

MOST_SCHEDULES = 2000


def fault_schedules(suits: Callable[[Trial], bool] = bool) -> Iterator[Callable[[], object]]:
    """To save time, only those whose match has a use for the broken rule."""
    return (trial.run for trial in map(Trial, range(MOST_SCHEDULES)) if suits(trial))


def of_two_players() -> Iterator[Callable[[], object]]:
    return fault_schedules(lambda trial: len(trial.match) == 2 and not trial.match.terms.settings.relay_key)


def with_a_lying_source() -> Iterator[Callable[[], object]]:
    return fault_schedules(lambda trial: "lying source" in trial.cheats.values())


def forked_ballot() -> Iterator[Callable[[], object]]:
    """Random schedules almost never build this graph, so it is written out.

    A and B have A0 on their ballots, and C does not. D shows one node that it has, and votes without it.
    """
    events = [NamedEvent("A0", "A")]
    for wave in range(9):
        for creator in "BCD":
            others = [f"{other}{wave - 1}" for other in "BCD" if other != creator and wave]
            others += ["A0"] * ((creator, wave) == ("B", 2))
            events.append(
                NamedEvent(f"{creator}{wave}", creator, f"{creator}{wave - 1}" if wave else None, others)
            )
    aside = [
        NamedEvent("A1", "A", "A0", ["B0", "C0", "D0"]),
        NamedEvent("D1 again", "D", "D0", ["A0", "B0", "C0"]),
    ]

    def is_famous(arrivals: list[NamedEvent]) -> bool | None:
        graph = NamedGraph(list("ABCD"))
        for event in arrivals:
            graph.add(event)
        return graph.verdict().events["A0"].famous

    def check() -> None:
        if is_famous([*events[:4], *aside, *events[4:]]) != is_famous([*events, *aside]):
            raise Violation("two nodes with one graph differ on the fame of A0")

    yield check


def _everywhere(function: Any, replacement: Any) -> AbstractContextManager[Any]:
    """Also in the modules that imported it by name."""
    holders = [each for each in list(sys.modules.values()) if vars(each).get(function.__name__) is function]
    stack = ExitStack()
    for module in holders:
        stack.enter_context(patch.object(module, function.__name__, replacement))
    return stack


def _decide_early_with(backers: Callable[[int], int]) -> AbstractContextManager[Any]:
    return patch.object(
        Fame, "_is_unanimous", lambda fame, members: members.bit_count() >= backers(fame._rounds.members)
    )


def _vouch_for_anything(
    follower: Follower, peer: bytes, checkpoint: Any, take: Any = Follower._take_checkpoint
) -> Any:
    with patch.object(Journal, "hash_after", lambda *_: checkpoint.statement.hash):
        return take(follower, peer, checkpoint)


@dataclass(frozen=True)
class Sabotage:
    apply: Callable[[], AbstractContextManager[Any]]
    checks: Callable[[], Iterator[Callable[[], object]]] = fault_schedules

    def catch(self) -> tuple[int, str | None]:
        """How many runs were made, and the violation that the last one found."""
        runs = 0
        with self.apply():
            for runs, check in enumerate(self.checks(), 1):
                try:
                    check()
                except Violation as violation:
                    return runs, str(violation)
        return runs, None


SABOTAGES = {
    "early decision on a supermajority": Sabotage(lambda: _decide_early_with(supermajority), forked_ballot),
    "half of the members are a quorum": Sabotage(lambda: _everywhere(supermajority, lambda n: (n + 1) // 2)),
    "early decision on one ballot": Sabotage(lambda: _decide_early_with(lambda members: 1)),
    "any survivor may take over": Sabotage(
        lambda: _everywhere(may_hand_over, lambda *_, **__: True), of_two_players
    ),
    "items are not sent again in a new epoch": Sabotage(
        lambda: patch.object(Outbox, "rewind", lambda *_: None)
    ),
    "catch-up trusts its source": Sabotage(
        lambda: patch.object(Follower, "_take_checkpoint", _vouch_for_anything), with_a_lying_source
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    options = report.options(__doc__, argv)
    names = list(SABOTAGES)[: 1 if options.quick else None]
    results = {name: SABOTAGES[name].catch() for name in names}
    rows = [(name, runs, violation or "NOT CAUGHT") for name, (runs, violation) in results.items()]
    report.table("Broken rules", ["sabotage", "runs until caught", "violation"], rows)
    with report.plot(options.out, "sabotage") as axes:
        axes.bar_label(axes.barh(names, [runs for runs, _ in results.values()]))
        axes.set(xlabel="runs until caught")
        axes.invert_yaxis()
    return 0 if all(violation for _, violation in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
