"""Takes events off the wire into the graph: finds their parents, checks their signatures, bounds the cost.

An event whose parents have not come waits, within a quota of the peer that brought it. Parents named
by sequence number are ambiguous under a fork, so a bad signature blames nobody: it makes this node ask
for events with their parents' hashes. After the two that convict it, a forker's events are taken only
when another event needs them.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import compress
from typing import NamedTuple

from meshnode.buckets import Buckets
from meshnode.dag.event import Event
from meshnode.dag.graph import Graph
from meshnode.dag.signatures import SignatureCheck, is_signed_by
from meshnode.dag.wire import WireEvent

MAX_EVENTS_PER_SECOND = 2000  # from one creator; twice what an honest one makes
EVENT_COST_BYTES = 2048  # charged on top of the payload, so that the limits below bound counts too
MAX_UNFINAL_BYTES = 16 << 20  # per creator
MAX_ORPHAN_BYTES = 8 << 20  # per peer
ORPHAN_LIFE_NS = 3_000_000_000

Parent = tuple[int, int] | tuple[int, int, bytes]  # member, sequence number and perhaps hash


class Orphan(NamedTuple):
    wire: WireEvent
    source: int
    since_ns: int


class Intake:
    def __init__(
        self,
        graph: Graph,
        epoch_id: bytes,
        event_keys: Sequence[bytes],
        accept: Callable[[Event, int], bool],
        check: SignatureCheck = is_signed_by,
    ) -> None:
        """`accept` gets each verified event and its source, parents first. It may refuse the event."""
        self.needs_hashes = False
        self.unfinal_bytes = [0] * len(event_keys)
        self._graph = graph
        self._epoch_id = epoch_id
        self._keys = event_keys
        self._members = range(len(event_keys))
        self._accept = accept
        self._is_signed_by = check
        self._rates = Buckets(MAX_EVENTS_PER_SECOND, MAX_EVENTS_PER_SECOND)
        self._orphans: dict[Parent, dict[tuple[int, bytes], Orphan]] = {}  # by the parent that they lack
        self._orphan_bytes = [0] * len(event_keys)
        self._adoptable: list[Orphan] = []

    def take(self, wire: WireEvent, source: int, now_ns: int) -> bool:
        """Take a well-formed event from member `source`. False if it shows that something is missing."""
        settled = self._try(wire, source, now_ns)
        while self._adoptable:
            settled &= self._try(*self._adoptable.pop())
        return settled

    def add(self, event: Event) -> None:
        self._graph.add(event)
        self.unfinal_bytes[event.creator] += EVENT_COST_BYTES + len(event.payload)
        if self._orphans:
            for parent in ((event.creator, event.seq), (event.creator, event.seq, event.hash)):
                if parent in self._orphans:
                    self._adoptable += self._release(parent)

    def note_final(self, events: list[Event]) -> None:
        for event in events:
            self.unfinal_bytes[event.creator] -= EVENT_COST_BYTES + len(event.payload)

    def wanted_hashes(self, source: int) -> list[bytes]:
        """The parents that `source`'s events wait for, and that no sequence number would fetch."""
        graph = self._graph
        return [
            parent[2]
            for parent, orphans in self._orphans.items()
            if len(parent) == 3
            and (parent[0] in graph.forks or parent[1] < len(graph.chains[parent[0]]))
            and any(orphan.source == source for orphan in orphans.values())
        ]

    def expire(self, now_ns: int) -> None:
        for parent, orphans in list(self._orphans.items()):
            if now_ns - next(iter(orphans.values())).since_ns > ORPHAN_LIFE_NS:
                self._release(parent)

    def _try(self, wire: WireEvent, source: int, now_ns: int) -> bool:
        graph, creator = self._graph, wire.creator
        chain, seq, offset = graph.chains[creator], wire.seq, wire.base - 1
        if seq < len(chain) and chain[seq].signed.startswith(wire.signature):
            return True
        if wire.parent_hashes:
            return self._try_with_hashes(wire, source, now_ns)
        parents, hashes, numbers = [], b"", wire.parents
        try:
            for member in compress(self._members, numbers):
                parent = graph.chains[member][numbers[member] + offset]
                parents.append(parent)
                hashes += parent.hash
        except IndexError:
            if member not in graph.forks:
                self._park((member, numbers[member] + offset), Orphan(wire, source, now_ns))
            return False
        signed = wire.signed(self._epoch_id, hashes)
        if not self._is_welcome(wire, source, signed, now_ns):
            return True
        if not self._is_signed_by(self._keys[creator], signed):
            self.needs_hashes = True
            return False
        self._admit(wire, source, signed, parents, chain[seq - 1] if seq else None)
        return True

    def _try_with_hashes(self, wire: WireEvent, source: int, now_ns: int) -> bool:
        named = [(member, number - 1) for member, number in enumerate(wire.counts()) if number]
        signed = wire.signed(self._epoch_id, wire.parent_hashes)
        if len(wire.parent_hashes) != 32 * len(named) or not self._is_welcome(wire, source, signed, now_ns):
            return True
        if not self._is_signed_by(self._keys[wire.creator], signed):
            return True
        parents = []
        for index, (member, seq) in enumerate(named):
            hash = wire.parent_hashes[32 * index : 32 * index + 32]
            if (parent := self._graph.by_hash.get(hash)) is None:
                self._park((member, seq, hash), Orphan(wire, source, now_ns))
                return False
            if (parent.creator, parent.seq) != (member, seq):
                return True
            parents.append(parent)
        self_parent = next((parent for parent in parents if parent.creator == wire.creator), None)
        self._admit(wire, source, signed, parents, self_parent)
        return True

    def _is_welcome(self, wire: WireEvent, source: int, signed: bytes, now_ns: int) -> bool:
        """What a creator pushes has limits. What others bring, this node has asked for."""
        creator = wire.creator
        if creator in self._graph.forks:
            return (creator, wire.seq, sha256(signed).digest()) in self._orphans
        if source != creator:
            return self.unfinal_bytes[creator] < 4 * MAX_UNFINAL_BYTES
        return self.unfinal_bytes[creator] < MAX_UNFINAL_BYTES and self._rates.take(creator, now_ns)

    def _admit(
        self, wire: WireEvent, source: int, signed: bytes, parents: list[Event], self_parent: Event | None
    ) -> None:
        event = Event(wire.creator, self_parent, parents, 1000 * wire.timestamp_us, wire.payload)
        event.reveal, event.commitment = wire.reveal, wire.commitment
        event.seal(signed)
        if self._accept(event, source):
            self.add(event)
            if self._graph.forks:
                self.needs_hashes = True

    def _park(self, parent: Parent, orphan: Orphan) -> None:
        cost, key = EVENT_COST_BYTES + len(orphan.wire.payload), (orphan.source, orphan.wire.signature)
        if self._orphan_bytes[orphan.source] < MAX_ORPHAN_BYTES and key not in self._orphans.get(parent, ()):
            self._orphan_bytes[orphan.source] += cost
            self._orphans.setdefault(parent, {})[key] = orphan

    def _release(self, parent: Parent) -> list[Orphan]:
        orphans = list(self._orphans.pop(parent).values())
        for orphan in orphans:
            self._orphan_bytes[orphan.source] -= EVENT_COST_BYTES + len(orphan.wire.payload)
        return orphans
