"""The relay's side of checkpoints: it asks, members sign, and it chains their signatures.

A replay holds no input signatures, so it rests on these. Play never waits for one, and the roster that
checkpoints prove therefore follows a little behind the roster that plays.
"""

from msgspec.structs import replace

from meshnode.relayfallback.chain.frames import Vouch
from meshnode.trust.checkpoint import (
    Checkpoint,
    Closing,
    RosterHistory,
    Statement,
    may_hand_over,
    relay_digest,
)
from meshnode.trust.identity import Identity, recover
from meshnode.trust.terms import Genesis, Roster, supermajority
from meshnode.units import SECOND_NS

CHECKPOINT_INTERVAL_NS = 2 * SECOND_NS


class Collector:
    def __init__(self, genesis: Genesis, relay: Identity) -> None:
        self.history = RosterHistory(genesis)
        self.ready: Checkpoint | None = None  # signed, and waiting for a link
        self._relay = relay
        self._ask: Statement | None = None
        self._asked_at = 0
        self._asked_ns = 0
        self._vouches: dict[bytes, Vouch] = {}

    def is_due(self, now_ns: int, has_news: bool) -> bool:
        return (has_news or self._ask is not None) and now_ns >= self._asked_ns + CHECKPOINT_INTERVAL_NS

    def take(self) -> Checkpoint | None:
        checkpoint, self.ready = self.ready, None
        if checkpoint is not None:
            self.history.follow(checkpoint.statement)
        return checkpoint

    def ask(self, roster: Roster, leavers: Roster, position: int, now_ns: int) -> Statement | None:
        """The next step toward proving `roster`. None while too few of the proven members are left."""
        proven = self.history.roster
        staying = tuple(member for member in proven if member in roster)
        self._ask, self._asked_at, self._asked_ns, self._vouches = None, position, now_ns, {}
        if roster == proven:
            closing = None
        elif len(staying) + sum(member in proven for member in leavers) >= supermajority(len(proven)):
            closing = Closing(roster, b"")
        elif may_hand_over(proven, staying, with_relay=True):
            closing = Closing(staying, b"", handover=True)
        else:
            return None
        self._ask = self.history.statement(0, 0, bytes(32), closing)
        return self._ask

    def add(self, key: bytes, vouch: Vouch) -> None:
        ask, statement = self._ask, vouch.statement
        if ask is None or vouch.asked_at != self._asked_at or key in self._vouches:
            return
        signers = ask.closing.roster if ask.closing and ask.is_handover else self.history.roster
        if (
            all(member.identity != key for member in signers)
            or replace(statement, position=0, ticks=0, hash=bytes(32)) != ask
            or recover(statement.digest, vouch.signature) != key
        ):
            return
        self._vouches[key] = vouch
        signatures = tuple(each.signature for each in self._vouches.values() if each.statement == statement)
        if len(signatures) >= (len(signers) if ask.is_handover else supermajority(len(signers))):
            countersignature = self._relay.sign(relay_digest(statement)) if ask.is_handover else b""
            self.ready, self._ask = Checkpoint(statement, signatures, countersignature), None
