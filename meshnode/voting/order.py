"""Find order: what a decided round finalizes, in which order, at what times, and with what beacon."""

from hashlib import sha256
from heapq import heapify, heappop, heappush
from operator import attrgetter
from typing import NamedTuple

from meshnode.dag.event import Event
from meshnode.trust.terms import max_faulty

_DEPTH = attrgetter("depth")


class FinalRound(NamedTuple):
    number: int
    events: list[Event]
    start_ns: int  # the time of the round before
    time_ns: int
    beacon: bytes
    revealers: int

    def event_time_ns(self, index: int) -> int:
        """Unique and ascending, spread between the last round's time and this one's."""
        return self.start_ns + (index + 1) * (self.time_ns - self.start_ns) // len(self.events)


def finalize(number: int, famous: list[Event], members: int, start_ns: int, beacon: bytes) -> FinalRound:
    """Mark as final each ancestor of a famous witness that was not yet. `beacon` is the last round's."""
    one_each = {witness.creator: witness for witness in sorted(famous, key=attrgetter("hash"), reverse=True)}
    judges = [one_each[creator] for creator in sorted(one_each)]
    reveals = [bytes([judge.creator]) + judge.reveal for judge in judges if judge.reveal]
    beacon = sha256(b"".join([b"meshnode/beacon", beacon, *reveals])).digest()
    events = _fair_order(_receive(famous), judges, beacon)
    time_ns = start_ns + len(events)
    if len(judges) > 2 * max_faulty(members):  # then honest timestamps lie on both sides of the median
        time_ns = max(time_ns, sorted([judge.timestamp_ns for judge in judges])[(len(judges) - 1) // 2])
    return FinalRound(number, events, start_ns, time_ns, beacon, len(reveals))


def _receive(famous: list[Event]) -> list[Event]:
    """The newly final events, parents first."""
    received = [witness for witness in famous if not witness.final]
    for witness in received:
        witness.final = True
    for event in received:
        for parent in event.parents:
            if not parent.final:
                parent.final = True
                received.append(parent)
    return sorted(received, key=_DEPTH)


def _fair_order(events: list[Event], judges: list[Event], beacon: bytes) -> list[Event]:
    """Parents first; among the ready events, the one that spread soonest. Its creator has no say in that."""
    below: dict[Event, int] = {}  # event -> a bit for each of its ancestors in `events`
    for index, event in enumerate(events):
        ancestors = 1 << index
        for parent in event.parents:
            if parent in below:
                ancestors |= below[parent]
        below[event] = ancestors
    shuffle = {member: sha256(beacon + bytes([member])).digest() for member in {e.creator for e in events}}
    queue = []
    for index, (event, depths) in enumerate(zip(events, _arrivals(events, judges, below), strict=True)):
        median = sorted(depths)[(len(depths) - 1) // 2] if depths else 0
        queue.append((-len(depths), median, shuffle[event.creator], event.hash, index))
    heapify(queue)
    ordered, emitted = [], 0
    blocked: dict[int, list[tuple[int, int, bytes, bytes, int]]] = {}  # by an ancestor that they wait for
    while queue:
        entry = heappop(queue)
        index = entry[-1]
        if waits_for := below[events[index]] & ~emitted & ~(1 << index):
            blocked.setdefault(waits_for.bit_length() - 1, []).append(entry)
            continue
        ordered.append(events[index])
        emitted |= 1 << index
        for entry in blocked.pop(index, ()):
            heappush(queue, entry)
    return ordered


def _arrivals(events: list[Event], judges: list[Event], below: dict[Event, int]) -> list[list[int]]:
    """For each event, the depths at which other members' famous witnesses' chains first had it."""
    arrivals: list[list[int]] = [[] for _ in events]
    for judge in judges:
        link: Event | None = judge
        while link is not None and link in below:
            earlier = link.self_parent
            news = below[link] & ~below.get(earlier, 0) if earlier else below[link]
            while news:
                index = news.bit_length() - 1
                news ^= 1 << index
                if events[index].creator != judge.creator:
                    arrivals[index].append(link.depth)
            link = earlier
    return arrivals
