"""Finds out which events this node lacks, asks a peer that has them, and answers such requests.

Peers show what they have by the parents that they name and in `Have`. A gap is given a moment to fill
by itself. Then one peer is asked; one that does not deliver is asked less and less, and others sooner.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter, gt
from typing import Annotated

from msgspec import Meta, Struct

from meshnode.buckets import Buckets
from meshnode.dag.event import Event
from meshnode.dag.graph import Graph
from meshnode.dag.wire import Counts, WireEvent, to_wire
from meshnode.gossip.intake import EVENT_COST_BYTES, Intake
from meshnode.units import LONG_AGO_NS, MS_NS, NEVER_NS

MAX_REPLY_BYTES = 1 << 20
MAX_REPLY_BYTES_PER_SECOND = 16 << 20  # to one peer
MAX_WANTED_HASHES = 16
ANCESTORS_PER_HASH = 32
TRIES_TO_ASK_FOR_ALL = 2
BULK_NS_PER_BYTE = 4000  # a large event takes a while to arrive, and is costly to send twice
MAX_BULK_DELAY_NS = 150 * MS_NS
BULK_MEMORY_NS = 500 * MS_NS


class Have(Struct, tag=1, array_like=True, gc=False):
    epoch_tag: int
    counts: Counts  # how many events of each member
    prod: bool = False  # the sender is stuck, and asks for a `Have` in return


class Want(Struct, tag=2, array_like=True, gc=False):
    epoch_tag: int
    first: Counts  # for each member, the sequence numbers from `first` up to `end`
    end: Counts
    with_hashes: bool
    hashes: Annotated[list[bytes], Meta(max_length=MAX_WANTED_HASHES)]


class _Offer:
    __slots__ = ("ask_ns", "had", "newer", "ripe", "tries")

    def __init__(self, counts: Sequence[int], ask_ns: int) -> None:
        self.ripe = self.newer = counts  # `newer` has not yet had its moment
        self.ask_ns = ask_ns
        self.tries = 0
        self.had = 0  # how many of the events that were asked for were here at the last try


class Repair:
    def __init__(self, graph: Graph, intake: Intake, tag: int, rtt_ns: Callable[[int], int]) -> None:
        self.due_ns = NEVER_NS
        self._bulk_until_ns, self._bulk_delay_ns = LONG_AGO_NS, 0
        self._graph = graph
        self._intake = intake
        self._tag = tag
        self._rtt_ns = rtt_ns
        self._offers: dict[int, _Offer] = {}
        self._asked_until_ns = [LONG_AGO_NS] * len(graph.chains)
        self._budgets = Buckets(MAX_REPLY_BYTES_PER_SECOND, 4 * MAX_REPLY_BYTES)

    def note(self, peer: int, counts: Sequence[int], now_ns: int) -> None:
        """`peer` has at least this many events of each member."""
        if offer := self._offers.get(peer):
            offer.newer = list(map(max, offer.newer, counts))
        elif self._intake.needs_hashes or any(map(gt, counts, self._graph.counts())):
            offer = self._offers[peer] = _Offer(counts, now_ns + self._moment_ns(peer, now_ns))
            self.due_ns = min(self.due_ns, offer.ask_ns)

    def note_bulk(self, size_bytes: int, now_ns: int) -> None:
        """An event this large has come or gone, so a gap may be another that is still on its way."""
        delay_ns = min(size_bytes * BULK_NS_PER_BYTE, MAX_BULK_DELAY_NS)
        if delay_ns >= self._bulk_delay_ns or now_ns >= self._bulk_until_ns:
            self._bulk_until_ns, self._bulk_delay_ns = now_ns + BULK_MEMORY_NS, delay_ns

    def requests(self, now_ns: int) -> list[tuple[int, Want]]:
        counts, wants = self._graph.counts(), []
        for peer, offer in sorted(self._offers.items(), key=lambda entry: entry[1].tries):
            if offer.ask_ns <= now_ns and (want := self._review(peer, offer, counts, now_ns)):
                wants.append((peer, want))
        self.due_ns = min([offer.ask_ns for offer in self._offers.values()], default=NEVER_NS)
        return wants

    def answer(self, peer: int, want: Want, now_ns: int) -> list[WireEvent]:
        graph = self._graph
        if not self._budgets.take(peer, now_ns, 16 * EVENT_COST_BYTES):
            return []
        events: list[Event] = []
        for hash in want.hashes:  # newest first, as the asker takes only what it knows that it needs
            event = graph.by_hash.get(hash)
            for _ in range(ANCESTORS_PER_HASH):
                if event is not None:
                    events.append(event)
                    event = event.self_parent
        most = MAX_REPLY_BYTES // EVENT_COST_BYTES
        spans = zip(graph.chains, want.first, want.end, strict=False)
        ranged = [event for chain, first, end in spans for event in chain[first : min(end, first + most)]]
        events += sorted(ranged, key=attrgetter("depth"))
        reply, size = [], 0
        for event in events:
            if size >= MAX_REPLY_BYTES:
                break
            size += EVENT_COST_BYTES + len(event.payload)
            reply.append(to_wire(event, self._tag, len(graph.chains), with_hashes=want.with_hashes))
        self._budgets.take(peer, now_ns, size, may_overdraw=True)
        return reply

    def _review(self, peer: int, offer: _Offer, counts: tuple[int, ...], now_ns: int) -> Want | None:
        hashes = self._intake.wanted_hashes(peer)[:MAX_WANTED_HASHES] if self._intake.needs_hashes else []
        ripe, offer.ripe = offer.ripe, offer.newer
        lacking = self._lacking(ripe, counts)
        if not lacking and not hashes:
            offer.tries, offer.ask_ns = 0, now_ns + self._moment_ns(peer, now_ns)
            if not self._lacking(offer.newer, counts):
                del self._offers[peer]
            return None
        # If asking for a part gets nowhere, that part waits for the rest, which some dead peer was asked for.
        is_stuck = offer.tries >= TRIES_TO_ASK_FOR_ALL
        unasked = [member for member in lacking if is_stuck or self._asked_until_ns[member] <= now_ns]
        if not unasked and not hashes:
            offer.ask_ns = min(self._asked_until_ns[member] for member in lacking)
            return None
        had = sum(counts[member] for member in lacking)
        offer.tries, offer.had = offer.tries + 1 if had == offer.had else 0, had
        reply_ns = self._rtt_ns(peer) + 2 * self._moment_ns(peer, now_ns)
        offer.ask_ns = now_ns + min(reply_ns << min(offer.tries, 8), max(reply_ns, 500 * MS_NS))
        end = list(counts)
        for member in unasked:
            end[member], self._asked_until_ns[member] = ripe[member], now_ns + min(reply_ns, 400 * MS_NS)
        return Want(self._tag, counts, tuple(end), self._intake.needs_hashes, hashes)

    def _lacking(self, offered: Sequence[int], counts: tuple[int, ...]) -> list[int]:
        return [m for m, count in enumerate(counts) if offered[m] > count and m not in self._graph.forks]

    def _moment_ns(self, peer: int, now_ns: int) -> int:
        moment_ns = 4 * MS_NS + self._rtt_ns(peer) // 8
        return moment_ns + self._bulk_delay_ns if now_ns < self._bulk_until_ns else moment_ns
