"""Find order: what a decided round finalizes, in which order, at what times, and with what beacon."""

from bisect import bisect_left
from hashlib import sha256
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import attrgetter, or_
from typing import NamedTuple

from meshnode.dag.event import Event
from meshnode.trust.terms import max_faulty

_DEPTH = attrgetter("depth")

Rank = tuple[int, int, bytes, bytes, Event]  # the lowest goes first


class FinalRound(NamedTuple):
    number: int
    events: list[Event]  # parents first, and alike at every node, but in no fair order
    judges: list[Event]  # one famous witness for each member that has any
    start_ns: int  # the time of the round before
    time_ns: int
    beacon: bytes
    revealers: int

    def fair_order(self) -> list[Event]:
        """Parents first; among the ready events, the one that spread soonest. Its creator has no say."""
        queue = _ranks(self.events, self.judges, self.beacon)
        heapify(queue)
        ordered, waiting = [], set(self.events)
        blocked: dict[Event, list[Rank]] = {}  # by a parent that they wait for
        while queue:
            rank = heappop(queue)
            event = rank[-1]
            if unordered := waiting.intersection(event.parents):
                blocked.setdefault(max(unordered, key=_DEPTH), []).append(rank)
                continue
            ordered.append(event)
            waiting.remove(event)
            for rank in blocked.pop(event, ()):
                heappush(queue, rank)
        return ordered

    def times_ns(self) -> list[int]:
        """For each place in the order: unique and ascending, between the last round's time and this one's."""
        start_ns, span_ns, count = self.start_ns, self.time_ns - self.start_ns, len(self.events)
        return [start_ns + place * span_ns // count for place in range(1, count + 1)]


def finalize(number: int, famous: list[Event], members: int, start_ns: int, beacon: bytes) -> FinalRound:
    """Mark as final each ancestor of a famous witness that was not yet. `beacon` is the last round's."""
    one_each = {witness.creator: witness for witness in sorted(famous, key=attrgetter("hash"), reverse=True)}
    judges = [one_each[creator] for creator in sorted(one_each)]
    reveals = [b"%c%b" % (judge.creator, judge.reveal) for judge in judges if judge.reveal]
    beacon = sha256(b"".join([b"meshnode/beacon", beacon, *reveals])).digest()
    events = _receive(famous)
    time_ns = start_ns + len(events)
    if len(judges) > 2 * max_faulty(members):  # then honest timestamps lie on both sides of the median
        time_ns = max(time_ns, sorted([judge.timestamp_ns for judge in judges])[(len(judges) - 1) // 2])
    return FinalRound(number, events, judges, start_ns, time_ns, beacon, len(reveals))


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
    return sorted(received, key=attrgetter("depth", "hash"))


def _ranks(events: list[Event], judges: list[Event], beacon: bytes) -> list[Rank]:
    """By how many other members' judges have the event, then the median depth at which their chains got it.

    Each link of a judge's chain has a bit, just above its self-parent's, and chains lie one bit apart. So
    the links that descend from an event make a run of bits in each chain, and its lowest is the arrival.
    """
    above = dict.fromkeys(events, 0)  # the links that descend from each event
    links, rivals, bit = [], {}, 1 << len(events) + len(judges)
    for judge in judges:
        link: Event | None = judge
        top = bit
        while link in above:
            above[link] = bit = bit >> 1
            links.append(link)
            link = link.self_parent
        rivals[judge.creator] = ~(top - bit)
        bit >>= 1
    links.sort(key=_DEPTH)
    down_to = list(accumulate(map(above.__getitem__, links), or_))  # the links up to each, by depth
    shuffle = {member: sha256(b"%b%c" % (beacon, member)).digest() for member in {e.creator for e in events}}
    ranks = []
    for event in reversed(events):
        runs = above[event]
        for parent in event.parents:
            if parent in above:
                above[parent] |= runs
        arrivals = runs & ~(runs << 1) & rivals.get(event.creator, -1)
        median = 0
        if count := arrivals.bit_count():
            middle = bisect_left(down_to, (count + 1) // 2, key=lambda some: (some & arrivals).bit_count())
            median = links[middle].depth
        ranks.append((-count, median, shuffle[event.creator], event.hash, event))
    return ranks
