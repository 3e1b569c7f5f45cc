"""Runs the engine on a graph of named, unsigned events, as `meshnode order` reads it."""

from hashlib import sha256

from msgspec import Struct

from meshnode.dag.event import Event
from meshnode.trust.terms import MAX_PLAYERS
from meshnode.voting.hashgraph import Hashgraph


class NamedEvent(Struct):
    name: str
    creator: str
    self_parent: str | None = None
    other_parents: list[str] = []


class GraphFile(Struct):
    members: list[str]
    events: list[NamedEvent]


class Standing(Struct):
    round: int
    witness: bool
    famous: bool | None
    received: int | None


class Verdict(Struct):
    events: dict[str, Standing]
    order: list[str]


class NamedGraph:
    def __init__(self, members: list[str], *, early: bool = True) -> None:
        if not 0 < len(members) <= MAX_PLAYERS or len(set(members)) != len(members):
            raise ValueError(f"`members` must hold 1 to {MAX_PLAYERS} different names")
        self._members = {name: index for index, name in enumerate(members)}
        self._hashgraph = Hashgraph(len(members), early=early)
        self._events: dict[str, Event] = {}
        self._names: dict[Event, str] = {}
        self._received: dict[str, int] = {}  # in final order

    def add(self, named: NamedEvent) -> None:
        event = self._link(named)
        event.hash = sha256(named.name.encode()).digest()
        self._events[named.name], self._names[event] = event, named.name
        self._hashgraph.place(event)
        self._hashgraph.add(event)
        while final := self._hashgraph.next_final():
            self._received.update((self._names[each], final.number) for each in final.fair_order())

    def verdict(self) -> Verdict:
        fame = {
            witness: self._hashgraph.fame.is_famous(number, flag)
            for number, each in enumerate(self._hashgraph.rounds.rounds)
            for flag, witness in each.witnesses.items()
        }
        standings = {
            name: Standing(event.round, event.is_witness, fame.get(event), self._received.get(name))
            for name, event in self._events.items()
        }
        return Verdict(standings, list(self._received))

    def _link(self, named: NamedEvent) -> Event:
        where = f"event {named.name!r}"
        if named.name in self._events:
            raise ValueError(f"{where} is listed twice")
        if named.creator not in self._members:
            raise ValueError(f"{where}: its creator {named.creator!r} is not in `members`")
        for name in (named.self_parent, *named.other_parents):
            if name is not None and name not in self._events:
                raise ValueError(f"{where}: its parent {name!r} is not listed before it")
        creator = self._members[named.creator]
        self_parent = None if named.self_parent is None else self._events[named.self_parent]
        if self_parent is not None and self_parent.creator != creator:
            raise ValueError(f"{where}: its self-parent has another creator")
        others = [self._events[name] for name in named.other_parents]
        if len({creator, *(other.creator for other in others)}) <= len(others):
            raise ValueError(f"{where}: it may have at most one other-parent per other member")
        parents = [*others, self_parent] if self_parent else others
        return Event(creator, self_parent, sorted(parents, key=lambda parent: parent.creator))
