"""When to create the next event.

An event helps when it carries something new, or when something is not yet final and there is news to
acknowledge. Waiting for everyone keeps the members in step, which is when a round takes two steps and
is decided early: one event starts the round, and the next has seen all its witnesses.

A member is waited for until it has taken the step that this node took last, unless it keeps the others
waiting. Where distance sets the pace, steps overlap, and any news from a member will do.
"""

from meshnode.buckets import Buckets
from meshnode.dag.event import Event
from meshnode.trust.terms import supermajority
from meshnode.units import MS_NS

MAX_EVENTS_PER_SECOND = 1000
MAX_GAP_NS = 20 * MS_NS
MAX_STRAGGLER_WAIT_NS = 60 * MS_NS
NEAR_NS_PER_MEMBER = 1_200_000  # a round trip below this is short beside the work of a round
TIMEOUTS_TO_IGNORE = 2
BULK_WAIT_FACTOR = 4  # in a flood, every other step carries whole windows, and is that much slower


class Pace:
    def __init__(self, members: int, me: int, keepalive_ns: int) -> None:
        self.news = 0  # a bit for each member with an event that this node has not yet named
        self.passed_over = 0  # the news that the next event leaves out
        self.heard = 0  # the members that the next event need not wait for
        self.last_ns: int | None = None
        self.stuck_ns = 0  # with no event for this long while something is pending, a packet was lost
        self.patience_ns = 0  # how long an input may wait for the next step
        self.is_window_full = False  # this member's messages wait for its earlier ones to be final
        self._members = members
        self._others = ((1 << members) - 1) & ~(1 << me)
        self._expected = self._others
        self._newest: list[Event | None] = [None] * members
        self._awaited_step = 0  # an event at this step or later counts as heard
        self._timeouts = [0] * members
        self._quorum = supermajority(members) - 1
        self._quorum_ns: int | None = None  # when a supermajority had been heard
        self._step_ns = 0  # how long that usually takes
        self._woken_ns: int | None = None  # when something came to be pending, after a rest
        self._keepalive_ns = keepalive_ns
        self._straggler_wait_ns = self._gap_ns = self._rtt_ns = self._quorum_rtt_ns = self._lone_events = 0
        self._was_idle = True
        self._has_just_heard = False
        self._goes_with_input = False  # the next event leaves with the next input, whatever comes first
        self._allowance = Buckets(MAX_EVENTS_PER_SECOND, MAX_EVENTS_PER_SECOND // 4)
        self._tune()

    def set_round_trips(self, typical_ns: int, quorum_ns: int) -> None:
        self._rtt_ns, self._quorum_rtt_ns = typical_ns, quorum_ns
        self._tune()

    def hear(self, event: Event) -> None:
        member = 1 << event.creator
        if self._step_of(event) >= self._awaited_step:
            self.heard |= member
        self.news |= member
        self._has_just_heard = True
        self._newest[event.creator] = event

    def is_waiting(self) -> bool:
        """Whether `due_ns` would say the same as last time, whatever has come since or waits to be sent."""
        if self._quorum_ns is None:
            return not self._was_idle and self.heard.bit_count() < self._quorum
        return self._goes_with_input or bool(self._expected & ~self.heard)

    def due_ns(self, now_ns: int, *, pending: bool, unsent: bool, input_ns: int | None) -> int:
        """When the next event is due. `input_ns` is when the next input is."""
        if self.last_ns is None:
            return now_ns
        if not pending:
            self._was_idle, self._woken_ns = True, None
        if not (pending or unsent):
            due_ns = self.last_ns + self._keepalive_ns
            # Keepalives fall into step, and then a node wakes once for all of them.
            if self._has_just_heard and now_ns > due_ns - self._keepalive_ns // 2:
                due_ns = now_ns
            self._has_just_heard = False
        elif self._was_idle:
            due_ns = self.last_ns + self._gap_ns
            if self._awaited_step and self._expected & ~self.heard and not unsent:
                # Those who came to rest a step behind are waking too. Going first would split the ballots.
                self._woken_ns = self._woken_ns or now_ns
                due_ns = self._woken_ns + self._straggler_wait_ns
        elif (self.heard if self.news else 0).bit_count() >= self._quorum:
            if self._quorum_ns is None:
                self._quorum_ns = now_ns
            due_ns = self._quorum_ns
            if self._expected & ~self.heard:
                is_bulk = self.is_window_full and self.patience_ns > 0
                due_ns += self._straggler_wait_ns * (BULK_WAIT_FACTOR if is_bulk else 1)
            due_ns = max(due_ns, self.last_ns + self._gap_ns)
        else:
            due_ns = self.last_ns + min(2 * self.stuck_ns << min(self._lone_events, 8), self._keepalive_ns)
            if due_ns <= now_ns and not (self.news or unsent):
                due_ns = min(now_ns + self.stuck_ns, self.last_ns + self._keepalive_ns)
        # An event just before an input that cannot wait would push that input into the next round.
        self._goes_with_input = False
        if input_ns is not None and not self.patience_ns:
            from_ns = input_ns - 2 * MS_NS - self._gap_ns // 2
            self._goes_with_input = self.last_ns + self._gap_ns > from_ns
            if max(due_ns, now_ns) > from_ns:
                due_ns = input_ns
        return max(due_ns, self._allowance.ready_ns(None))

    def created(self, event: Event, now_ns: int, *, pending: bool) -> None:
        self._allowance.take(None, now_ns, may_overdraw=True)
        self._expected |= self.heard
        if self._quorum_ns is not None and self.last_ns is not None:
            took_ns = min(self._quorum_ns - self.last_ns, 2 * self._step_ns + MS_NS)  # or it was a stall
            self._step_ns += (took_ns - self._step_ns) // 8
            self._tune()
            self._count_timeouts()
        self._lone_events = 0 if self._quorum_ns is not None or self._was_idle else self._lone_events + 1
        self.news, self.last_ns, self._was_idle = self.passed_over, now_ns, not pending
        self._quorum_ns = self._woken_ns = None
        self._await_step(self._step_of(event))

    def _step_of(self, event: Event) -> int:
        return 2 * event.round + (event.ballot.bit_count() > self._expected.bit_count())

    def _await_step(self, step: int) -> None:
        # To want news from those who took this step first would make the members take turns.
        level = self._members_at(step)
        if self._expected & ~level:
            self.heard, self._awaited_step = level, step if self.patience_ns else 0
        else:  # with nobody behind, only news can help, and none comes from those who are ahead
            self.heard, self._awaited_step = self._members_at(step + 1) if self.patience_ns else 0, 0

    def _members_at(self, step: int) -> int:
        return sum([1 << event.creator for event in self._newest if event and self._step_of(event) >= step])

    def _tune(self) -> None:
        self._straggler_wait_ns = min(2 * MS_NS + self._step_ns, MAX_STRAGGLER_WAIT_NS)
        if self._quorum_rtt_ns < self._members * NEAR_NS_PER_MEMBER:
            # Processors set the pace, and a round trip is mostly queueing. An event out of step adds to it.
            self._straggler_wait_ns += 2 * self._rtt_ns
            self._gap_ns, self.patience_ns = 0, 2 * (self._step_ns + self._straggler_wait_ns)
        else:
            # Far apart, more events would cost bandwidth and gain little.
            gap_ns = min(self._rtt_ns * 2 // 5, MAX_GAP_NS)
            self._gap_ns, self.patience_ns = gap_ns if gap_ns > MS_NS else 0, 0
        self.stuck_ns = 10 * MS_NS + 2 * self._gap_ns + self._rtt_ns + 4 * self._step_ns

    def _count_timeouts(self) -> None:
        late = self._expected & ~self.heard
        if late or any(self._timeouts):
            for member in range(self._members):
                self._timeouts[member] = self._timeouts[member] + 1 if late >> member & 1 else 0
                if self._timeouts[member] >= TIMEOUTS_TO_IGNORE:
                    self._expected &= ~(1 << member)
