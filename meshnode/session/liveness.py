"""Who has fallen silent, and whether enough members are left for the graph to go on. A local opinion."""

from meshnode.trust.terms import Roster, supermajority


class Liveness:
    def __init__(self, keepalive_ns: int, drop_timeout_ns: int) -> None:
        self.heard_ns: dict[int, int] = {}  # by seat: its last event that showed it to be listening too
        self.missing: tuple[int, ...] = ()
        self.stalled_ns: int | None = None  # since when
        self.silence_ns = keepalive_ns * 5 // 2
        self._drop_timeout_ns = drop_timeout_ns
        self._reviewed_ns: int | None = None

    def watch(self, roster: Roster, me: int, now_ns: int, *, afresh: bool) -> None:
        """A new epoch. Silence carries over from the last, unless `afresh`."""
        known = {} if afresh else self.heard_ns
        self.heard_ns = {
            member.seat: known.get(member.seat, now_ns) for member in roster if member.seat != me
        }
        self.stalled_ns = None

    def review(self, now_ns: int, rtt_ns: int, *, blocked: bool) -> None:
        """`blocked` says that this node cannot go on, whoever it hears."""
        slept = self._reviewed_ns is not None and now_ns - self._reviewed_ns > self.silence_ns
        self._reviewed_ns = now_ns
        if slept:  # this process was frozen, so the silence was its own
            self.heard_ns = dict.fromkeys(self.heard_ns, now_ns)
            self.stalled_ns = None
        limit_ns = self.silence_ns + rtt_ns
        self.missing = tuple(seat for seat, heard_ns in self.heard_ns.items() if now_ns - heard_ns > limit_ns)
        members = len(self.heard_ns) + 1
        if blocked or members - len(self.missing) < supermajority(members):
            self.stalled_ns = now_ns if self.stalled_ns is None else self.stalled_ns
        elif self.stalled_ns is not None:
            self.stalled_ns = None
            reprieve_ns = now_ns - self._drop_timeout_ns // 2  # the rest may be just about to return too
            self.heard_ns = {seat: max(heard_ns, reprieve_ns) for seat, heard_ns in self.heard_ns.items()}

    def is_overdue(self, now_ns: int) -> bool:
        """Whether a stall has outlasted the drop timeout, which began when the silence did."""
        return (
            self.stalled_ns is not None
            and now_ns - self.stalled_ns >= self._drop_timeout_ns - self.silence_ns
        )

    def to_drop(self, now_ns: int) -> list[int]:
        if self.stalled_ns is not None:
            return []
        return [seat for seat in self.missing if now_ns - self.heard_ns[seat] > self._drop_timeout_ns]
