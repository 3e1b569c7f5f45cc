"""Who forwards whose events, and which links lose packets. By seat, so it outlives epochs.

When a member's events reach this node only by way of repair, the node asks whoever supplied them to
forward the next ones at once. That finds a route over any number of hops, and around any censor.
"""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta, Struct

from meshnode.trust.terms import MAX_PLAYERS
from meshnode.units import LONG_AGO_NS

QUIET_NS = 300_000_000
LOSS_MEMORY_NS = 4_000_000_000
FAR_RTT_NS = 80_000_000  # a loss costs so much on such a link that it counts as lossy from the start


class Wishes(Struct, tag=3, array_like=True, gc=False):
    forward: Annotated[tuple[int, ...], Meta(max_length=MAX_PLAYERS)]  # whose events to pass on
    parity: bool  # the link loses packets, so each event should bring a `Parity`


class Routes:
    def __init__(self) -> None:
        self.forwarder: dict[int, int] = {}  # creator -> the seat that passes its events on to this node
        self.followers: dict[int, set[int]] = {}  # creator -> the seats that this node passes them on to
        self.lossy: set[int] = set()
        self.changed = False  # peers should hear this node's wishes soon
        self._direct_ns: dict[int, int] = {}
        self._forwarded_ns: dict[int, int] = {}
        self._loss_ns: dict[int, int] = {}

    def heard_directly(self, seat: int, now_ns: int, *, after_gap: bool) -> None:
        self._direct_ns[seat] = now_ns
        if seat in self.forwarder:
            del self.forwarder[seat]
        elif after_gap:
            self.changed |= not self._is_lossy(seat, now_ns)
            self._loss_ns[seat] = now_ns

    def heard_through(self, creator: int, source: int, now_ns: int) -> None:
        """`source` was the first to bring an event of `creator`."""
        if self.forwarder.get(creator) != source:
            last_ns = max(
                self._direct_ns.get(creator, LONG_AGO_NS), self._forwarded_ns.get(creator, LONG_AGO_NS)
            )
            if now_ns - last_ns < QUIET_NS:
                return
            self.forwarder[creator], self.changed = source, True
        self._forwarded_ns[creator] = now_ns

    def wishes(self, seat: int, rtt_ns: int, now_ns: int) -> Wishes:
        if rtt_ns > FAR_RTT_NS:
            self._loss_ns.setdefault(seat, now_ns)
        forward = tuple(creator for creator, forwarder in self.forwarder.items() if forwarder == seat)
        return Wishes(forward, self._is_lossy(seat, now_ns))

    def grant(self, seat: int, wishes: Wishes, seats: Collection[int]) -> None:
        (self.lossy.add if wishes.parity else self.lossy.discard)(seat)
        for followers in self.followers.values():
            followers.discard(seat)
        for creator in wishes.forward:
            if creator in seats:
                self.followers.setdefault(creator, set()).add(seat)

    def _is_lossy(self, seat: int, now_ns: int) -> bool:
        return now_ns - self._loss_ns.get(seat, LONG_AGO_NS) < LOSS_MEMORY_NS
