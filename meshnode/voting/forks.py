"""Whose forks lie among an event's ancestors. Costs nothing until a member forks."""

from meshnode.dag.event import Event

_FORKED = Event(-1, None, ())


class ForkWatch:
    def __init__(self, members: int) -> None:
        self._events: list[Event] = []
        self._counts = [0] * members
        # For each forker: event -> the forker's newest event among its ancestors, or _FORKED.
        self._newest: dict[int, dict[Event, Event | None]] = {}

    def forkers_below(self, event: Event) -> int:
        """A bit for each member that has a fork among the event's ancestors, itself included."""
        if event.seq < self._counts[event.creator] and event.creator not in self._newest:
            self._watch(event.creator)
        if not self._newest:
            return 0
        return sum(1 << forker for forker in self._newest if self._merge(forker, event) is _FORKED)

    def add(self, event: Event) -> int:
        """Record an event, and return its `forkers_below`."""
        if event.seq == self._counts[event.creator]:
            self._counts[event.creator] += 1
        elif event.creator not in self._newest:
            self._watch(event.creator)
        self._events.append(event)
        forkers = 0
        for forker in self._newest:
            newest = self._newest[forker][event] = self._merge(forker, event)
            forkers |= (newest is _FORKED) << forker
        return forkers

    def _watch(self, forker: int) -> None:
        newest = self._newest[forker] = {}
        for event in self._events:
            newest[event] = self._merge(forker, event)

    def _merge(self, forker: int, event: Event) -> Event | None:
        newest = self._newest[forker]
        tips = {tip for parent in event.parents if (tip := newest[parent]) is not None}
        if _FORKED in tips:
            return _FORKED
        if event.creator == forker:
            tips.add(event)
        if not tips:
            return None
        top, *lower = sorted(tips, key=lambda tip: -tip.seq)
        link = top
        for tip in lower:
            while link.seq > tip.seq and link.self_parent is not None:
                link = link.self_parent
            if link is not tip:
                return _FORKED
        return top
