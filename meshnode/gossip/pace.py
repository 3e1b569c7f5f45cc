"""When to create the next event.

An event helps when it carries something new, or when something is not yet final and there is news to
acknowledge. Waiting for everyone keeps the members in step, which is when a round takes two exchanges
and is decided early: one event starts the round, and the next has seen all its witnesses.

Two kinds of member are not waited for. One keeps the others waiting. The other had already taken this
step when the node took it; to want news from that one too would make the members take turns.
"""

from meshnode.dag.event import Event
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
        self.stuck_ns = 0  # with no event for this long while something is pending, a packet was lost
        self.patience_ns = 0  # how long an input may wait for the next step
        self._members = members
        self._others = ((1 << members) - 1) & ~(1 << me)
        self._expected = self._others
        self._newest: list[Event | None] = [None] * members
        self._level = 0  # the members that had already taken this node's last step
        self._timeouts = [0] * members
        self._quorum = supermajority(members) - 1
        self._quorum_ns: int | None = None  # when a supermajority had taken the step
        self._answered_ns = 0  # when the news of a supermajority had come, or the last of less
        self._step_ns = 0  # how long that usually takes
        self._keepalive_ns = keepalive_ns
        self._gap_ns = self._rtt_ns = self._quorum_rtt_ns = self._lone_events = 0
        self._was_idle = True
        self._allowance = Allowance(MAX_EVENTS_PER_SECOND, MAX_EVENTS_PER_SECOND // 4)
        self._tune()

    def set_round_trips(self, rtts_ns: list[int]) -> None:
        """To the other members, in ascending order."""
        if rtts_ns:
            self._rtt_ns = rtts_ns[(len(rtts_ns) - 1) // 2]
            self._quorum_rtt_ns = rtts_ns[: self._quorum or 1][-1]
            self._tune()

    def hear(self, event: Event, now_ns: int) -> None:
        if self.news.bit_count() < self._quorum:
            self._answered_ns = now_ns
        self.news |= 1 << event.creator
        self._newest[event.creator] = event

    def is_waiting(self) -> bool:
        """Whether `due_ns` would say the same as last time, whatever has come since or waits to be sent."""
        heard = self.news | self._level
        if self._quorum_ns is None:
            return not self._was_idle and heard.bit_count() < self._quorum
        return bool(self._expected & ~heard)

    def due_ns(self, now_ns: int, *, pending: bool, unsent: bool, input_ns: int | None) -> int:
        """When the next event is due. `input_ns` is when the next input is."""
        if self.last_ns is None:
            return now_ns
        if not (pending or unsent):
            self._was_idle = True
            due_ns = self.last_ns + self._keepalive_ns
        elif self._was_idle:
            due_ns = self.last_ns + self._gap_ns
        elif (heard := self.news and self.news | self._level).bit_count() >= self._quorum:
            if self._quorum_ns is None:
                self._quorum_ns = now_ns
            due_ns = self._quorum_ns
            if self._expected & ~heard:
                due_ns += min(2 * MS_NS + self._step_ns, MAX_STRAGGLER_WAIT_NS + self.patience_ns)
            due_ns = max(due_ns, self.last_ns + self._gap_ns)
        else:
            due_ns = self.last_ns + min(2 * self.stuck_ns << min(self._lone_events, 8), self._keepalive_ns)
            if due_ns <= now_ns and not (self.news or unsent):
                due_ns = min(now_ns + self.stuck_ns, self.last_ns + self._keepalive_ns)
        # An event just before an input that cannot wait would push that input into the next round.
        if (
            input_ns
            and not self.patience_ns
            and input_ns - max(due_ns, now_ns) < 2 * MS_NS + self._gap_ns // 2
        ):
            due_ns = input_ns
        return max(due_ns, self._allowance.ready_ns)

    def created(self, event: Event, now_ns: int, *, pending: bool) -> None:
        self._allowance.spend(1, now_ns)
        self._expected |= self.news & self._others
        if self._quorum_ns is not None and self.last_ns is not None and self.news:
            took_ns = min(self._answered_ns - self.last_ns, 2 * self._step_ns + MS_NS)  # or it was a stall
            self._step_ns += (took_ns - self._step_ns) // 8
            self._tune()
            self._count_timeouts()
        self._lone_events = 0 if self._quorum_ns is not None or self._was_idle else self._lone_events + 1
        self.news, self.last_ns, self._quorum_ns, self._was_idle = 0, now_ns, None, not pending
        self._level = self._level_with(event)

    def _tune(self) -> None:
        if self._step_ns > self._quorum_rtt_ns:
            # Processors set the pace, not distance. An event out of step would only add to their work.
            self._gap_ns, self.patience_ns = 0, 3 * self._step_ns
        else:
            # Far apart, more events would cost bandwidth and gain little.
            gap_ns = min(self._rtt_ns * 2 // 5, MAX_GAP_NS)
            self._gap_ns, self.patience_ns = gap_ns if gap_ns > MS_NS else 0, 0
        self.stuck_ns = 10 * MS_NS + 2 * self._gap_ns + self._rtt_ns + 4 * self._step_ns

    def _level_with(self, own: Event) -> int:
        everyone = self._expected.bit_count() + 1
        needed = everyone if own.ballot.bit_count() >= everyone else 0
        level = 0
        for event in self._newest:
            if event and event.round == own.round and event.ballot.bit_count() >= needed:
                level |= 1 << event.creator
        return level if self._expected & ~level else 0  # with nobody behind, only news can help

    def _count_timeouts(self) -> None:
        late = self._expected & ~(self.news | self._level)
        if late or any(self._timeouts):
            for member in range(self._members):
                self._timeouts[member] = self._timeouts[member] + 1 if late >> member & 1 else 0
                if self._timeouts[member] >= TIMEOUTS_TO_IGNORE:
                    self._expected &= ~(1 << member)
