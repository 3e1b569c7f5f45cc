"""When to create the next event.

An event helps when it carries something new, or when something is not yet final and there is news to
acknowledge. Waiting for news from everyone keeps the members in step, which is when a round takes two
exchanges and is decided early. A member that keeps the others waiting is not waited for.
"""

from meshnode.gossip.allowance import Allowance
from meshnode.trust.terms import supermajority

MS_NS = 1_000_000
MAX_EVENTS_PER_SECOND = 1000
MAX_GAP_NS = 20 * MS_NS
MAX_STRAGGLER_WAIT_NS = 60 * MS_NS
TIMEOUTS_TO_IGNORE = 2


class Pace:
    def __init__(self, members: int, me: int, keepalive_ns: int) -> None:
        self.news = 0  # a bit for each member with an event that this node has not yet named
        self.last_ns: int | None = None
        self._members = members
        self._others = ((1 << members) - 1) & ~(1 << me)
        self._expected = self._others
        self._timeouts = [0] * members
        self._quorum = supermajority(members) - 1
        self._quorum_ns: int | None = None  # when news had come from a supermajority
        self._step_ns = 0  # how long that usually takes
        self._keepalive_ns = keepalive_ns
        self._gap_ns = self._rtt_ns = self._lone_events = 0
        self._was_idle = True
        self._allowance = Allowance(MAX_EVENTS_PER_SECOND, MAX_EVENTS_PER_SECOND // 4)

    def set_round_trip(self, rtt_ns: int) -> None:
        """Far apart, more events would cost bandwidth and gain little."""
        self._rtt_ns = rtt_ns
        gap_ns = min(rtt_ns * 2 // 5, MAX_GAP_NS)
        self._gap_ns = gap_ns if gap_ns > MS_NS else 0

    @property
    def stuck_ns(self) -> int:
        """With no event for this long while something is pending, a packet was probably lost."""
        return 10 * MS_NS + 2 * self._gap_ns + self._rtt_ns + 4 * self._step_ns

    def due_ns(self, now_ns: int, *, pending: bool, unsent: bool, input_ns: int | None) -> int:
        """When the next event is due. `input_ns` is when the next input is, which never waits."""
        if self.last_ns is None:
            return now_ns
        if not (pending or unsent):
            self._was_idle = True
            due_ns = self.last_ns + self._keepalive_ns
        elif self._was_idle:
            due_ns = self.last_ns + self._gap_ns
        elif (self.news & self._others).bit_count() >= self._quorum:
            if self._quorum_ns is None:
                self._quorum_ns = now_ns
            wait_ns = (
                min(2 * MS_NS + self._step_ns, MAX_STRAGGLER_WAIT_NS) if self._expected & ~self.news else 0
            )
            due_ns = max(self.last_ns + self._gap_ns, self._quorum_ns + wait_ns)
        elif self.news or unsent:
            due_ns = self.last_ns + min(2 * self.stuck_ns << min(self._lone_events, 8), self._keepalive_ns)
        else:
            due_ns = self.last_ns + self._keepalive_ns
        # An event just before an input would push that input into the next round.
        if input_ns is not None and input_ns - max(due_ns, now_ns) < 2 * MS_NS + self._gap_ns // 2:
            due_ns = input_ns
        return max(due_ns, self._allowance.ready_ns)

    def created(self, now_ns: int, *, pending: bool) -> None:
        self._allowance.spend(1, now_ns)
        self._expected |= self.news & self._others
        if self._quorum_ns is not None and self.last_ns is not None:
            self._step_ns += (min(self._quorum_ns - self.last_ns, MAX_STRAGGLER_WAIT_NS) - self._step_ns) // 8
            self._count_timeouts()
        self._lone_events = 0 if self._quorum_ns is not None or self._was_idle else self._lone_events + 1
        self.news, self.last_ns, self._quorum_ns, self._was_idle = 0, now_ns, None, not pending

    def _count_timeouts(self) -> None:
        late = self._expected & ~self.news
        if late or any(self._timeouts):
            for member in range(self._members):
                self._timeouts[member] = self._timeouts[member] + 1 if late >> member & 1 else 0
                if self._timeouts[member] >= TIMEOUTS_TO_IGNORE:
                    self._expected &= ~(1 << member)
