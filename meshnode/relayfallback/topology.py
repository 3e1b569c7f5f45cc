"""What the relay concludes from who reaches whom."""

from collections.abc import Mapping, Sequence

from meshnode.relayfallback.messages import Reach
from meshnode.trust.terms import supermajority


class Topology:
    def __init__(self, reports: Mapping[str, Reach]) -> None:
        claimed = {key: set(report.linked) for key, report in reports.items()}
        self._failed = {key: set(report.failed) for key, report in reports.items()}
        # A link counts only if both of its ends say so.
        self._linked = {
            key: {peer for peer in peers if key in claimed.get(peer, ())} for key, peers in claimed.items()
        }

    def is_settled(self, players: Sequence[str]) -> bool:
        """Whether every pair has linked, or has given up at both ends."""
        return all(player in self._linked for player in players) and all(
            a == b or b in self._linked[a] or b in self._failed[a] for a in players for b in players
        )

    def holds_a_mesh(self, players: Sequence[str]) -> bool:
        """Whether a supermajority is connected without the relay. If not, the relay could stall a mesh."""
        rest = set(players)
        while rest:
            group = [rest.pop()]
            for player in group:
                found = self._linked.get(player, set()) & rest
                group += found
                rest -= found
            if len(group) >= supermajority(len(players)):
                return True
        return False

    def cut_off_from(self, key: str, players: set[str]) -> list[str]:
        """Those whom `key` reaches neither itself nor through one of `players`."""
        helpers = self._linked.get(key, set()) & players
        return [
            peer
            for peer, theirs in self._linked.items()
            if (peer in self._failed.get(key, ()) or key in self._failed[peer]) and helpers.isdisjoint(theirs)
        ]
