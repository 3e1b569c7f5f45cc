"""What heartbeats tell this node: who is there, how far away, how far along, and what their clocks say."""

from collections import deque
from collections.abc import Collection, Iterable
from statistics import median, median_low

from meshnode.session.frames import Heartbeat
from meshnode.trust.terms import supermajority
from meshnode.units import MS_NS

SILENCE_NS = 1000 * MS_NS
FORGET_NS = 10_000 * MS_NS
MAX_PEERS = 256  # players and spectators
MAX_RTT_NS = 5000 * MS_NS
ASSUMED_RTT_NS = 20 * MS_NS
DISTANCE_RISE_NS = MS_NS // 10  # with each heartbeat, so that a longer route is learned in the end
STEP_ABOVE_NS = 50 * MS_NS
SLEW_ONE_IN = 100


class Peer:
    def __init__(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self.heartbeat = heartbeat
        self.heard_ns = now_ns
        self.rtt_ns: int | None = None  # the least of the recent ones, so a busy moment does not count
        self.distance_ns = MAX_RTT_NS  # the least for minutes, so a busy match does not count either
        self.ahead_ns = 0  # how far its clock is ahead of this one
        self._samples: deque[tuple[int, int]] = deque(maxlen=8)

    def hear(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self.heartbeat, self.heard_ns = heartbeat, now_ns
        if heartbeat.echo_ns is not None:
            rtt_ns = now_ns - heartbeat.echo_ns - heartbeat.held_ns
            if -MS_NS < rtt_ns < MAX_RTT_NS:  # drift can make a tiny one negative
                self._samples.append((max(0, rtt_ns), heartbeat.sent_ns + rtt_ns // 2 - now_ns))
                self.rtt_ns, self.ahead_ns = min(self._samples)
                self.distance_ns = min(self.rtt_ns, self.distance_ns + DISTANCE_RISE_NS)


class Peers:
    def __init__(self) -> None:
        self.by_key: dict[bytes, Peer] = {}

    def hear(self, key: bytes, heartbeat: Heartbeat, now_ns: int) -> Peer | None:
        peer = self.by_key.get(key)
        if peer is None and len(self.by_key) >= MAX_PEERS:
            return None
        if peer is None or peer.heartbeat.process != heartbeat.process:
            peer = self.by_key[key] = Peer(heartbeat, now_ns)
        peer.hear(heartbeat, now_ns)
        return peer

    def forget_the_silent(self, now_ns: int) -> None:
        for key in [key for key, peer in self.by_key.items() if now_ns - peer.heard_ns > FORGET_NS]:
            del self.by_key[key]

    def present(self, now_ns: int) -> dict[bytes, Peer]:
        return {key: peer for key, peer in self.by_key.items() if now_ns - peer.heard_ns < SILENCE_NS}

    def rtt_ns(self, key: bytes) -> int:
        peer = self.by_key.get(key)
        return ASSUMED_RTT_NS if peer is None or peer.rtt_ns is None else peer.rtt_ns

    def typical_rtt_ns(self, keys: Iterable[bytes]) -> int:
        peers = [self.by_key[key] for key in keys if key in self.by_key]
        return median_low([peer.rtt_ns for peer in peers if peer.rtt_ns is not None] or [0])

    def quorum_rtt_ns(self, keys: Collection[bytes]) -> int:
        """The round trip on an idle network that reaches a supermajority of these peers and this node."""
        distances = sorted(self.by_key[key].distance_ns if key in self.by_key else MAX_RTT_NS for key in keys)
        return [0, *distances][supermajority(len(keys) + 1) - 1]


class SessionClock:
    """Counts from the session's start on the local monotonic clock, and is slewed toward the group's."""

    def __init__(self) -> None:
        self.start_ns: int | None = None
        self.settled_ns = 0  # until then, founders' clocks may jump into line
        self._adjusted_ns = 0

    def adjust(self, heard: list[Peer], members: int, now_ns: int, *, has_a_say: bool) -> None:
        """Follow the median of the members' clocks, which a minority of liars cannot move out of range."""
        timed = [peer for peer in heard if peer.rtt_ns is not None]
        starts = [start - peer.ahead_ns for peer in timed if (start := peer.heartbeat.start_ns) is not None]
        elapsed_ns, self._adjusted_ns = now_ns - self._adjusted_ns, now_ns
        if not starts:
            return
        if self.start_ns is None or not has_a_say:
            self.start_ns = median_low(starts)
            return
        error_ns = int(median([0, *(start - self.start_ns for start in starts)]))
        may_jump = len(starts) + 1 >= supermajority(members)  # with fewer, a liar could be the median
        if not may_jump or (abs(error_ns) <= STEP_ABOVE_NS and now_ns >= self.settled_ns):
            limit_ns = min(elapsed_ns, SILENCE_NS) // SLEW_ONE_IN
            self.start_ns += max(-limit_ns, min(limit_ns, error_ns // 2))
        elif members > 2:
            self.start_ns += error_ns
        elif error_ns < 0:  # of two, the one that is behind jumps: its machine may have slept
            self.start_ns = starts[0]
