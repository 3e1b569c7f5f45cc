"""Checkpoints: members' signatures on the hash chain, and the roster history that they prove.

Members sign the chain at intervals and when an epoch closes. A closing names the next roster, so
anyone who trusts the genesis can follow the roster from there. An epoch closes by its ordinary end,
which needs a supermajority, or by a handover, which `may_hand_over` rules on.
"""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.trust.identity import recover, tagged_hash
from meshnode.trust.terms import (
    MAX_PLAYERS,
    Count,
    Digest,
    Genesis,
    Member,
    Roster,
    roster_hash,
    supermajority,
)


class TrustError(ValueError):
    """Something signed does not check out. The message says what."""


class Closing(Struct, frozen=True, array_like=True):
    roster: Annotated[tuple[Member, ...], Meta(max_length=MAX_PLAYERS)]  # of the next epoch; empty at the end
    state_hash: bytes  # of what the next epoch carries over
    handover: bool = False


class Statement(Struct, frozen=True, array_like=True):
    """After `position` records, `ticks` of them ticks, the chain's hash was `hash`."""

    session: Digest
    epoch: Count
    roster_hash: Digest
    lineage: Digest  # the digest of the last handover, or the session id
    position: Count
    ticks: Count
    hash: Digest
    closing: Closing | None = None
    snapshot: bytes = b""  # the newest claim to a game snapshot that the members agreed on

    @property
    def digest(self) -> bytes:
        return tagged_hash("checkpoint", msgspec.msgpack.encode(self))

    @property
    def is_handover(self) -> bool:
        return self.closing is not None and self.closing.handover

    @property
    def changes_trust(self) -> bool:
        """Whether later checkpoints cannot be verified without this one."""
        closing = self.closing
        return closing is not None and (closing.handover or roster_hash(closing.roster) != self.roster_hash)


class Checkpoint(Struct, frozen=True, array_like=True):
    statement: Statement
    signatures: Annotated[tuple[bytes, ...], Meta(max_length=MAX_PLAYERS)]
    relay_signature: bytes = b""


class Charter(Struct, frozen=True, array_like=True):
    """A genesis with every founder's signature, in seat order. These certify the event keys."""

    genesis: Genesis
    signatures: Annotated[tuple[bytes, ...], Meta(max_length=MAX_PLAYERS)]

    def verify(self) -> None:
        terms, digest = self.genesis.terms, founding_digest(self.genesis)
        if not len(self.genesis.roster) == len(self.genesis.event_keys) == terms.founders:
            raise TrustError("the genesis does not give each founder one event key")
        if len(set(terms.seats)) != len(terms.seats):
            raise TrustError("the genesis seats one key twice")
        if tuple(recover(digest, each) for each in self.signatures) != terms.seats[: terms.founders]:
            raise TrustError("the genesis is not signed by every founder")


def founding_digest(genesis: Genesis) -> bytes:
    return tagged_hash("founding", genesis.session_id)


def relay_digest(statement: Statement) -> bytes:
    return tagged_hash("countersign", statement.digest)


def may_hand_over(roster: Roster, signers: Iterable[Member], *, with_relay: bool) -> bool:
    """Whether `signers` can take over from `roster` while nobody else can go on."""
    signing = set(signers)
    if {member.identity for member in roster} <= {member.identity for member in signing}:
        return True
    # A restarted node has another event key. It has forgotten what it signed, so it does not count.
    steady = len(signing.intersection(roster))
    if with_relay:
        return steady > len(roster) - supermajority(len(roster))
    return len(roster) == 3 and steady == 2


def vouchers(checkpoint: Checkpoint, roster: Roster, *, with_relay: bool) -> Roster:
    """The members of `roster` who signed, if they are enough. Raises TrustError."""
    statement = checkpoint.statement
    digest, closing = statement.digest, statement.closing
    keys = {recover(digest, signature) for signature in checkpoint.signatures}
    signers = tuple(member for member in roster if member.identity in keys)
    where = f"a checkpoint of epoch {statement.epoch}"
    if not signers or len(signers) != len(checkpoint.signatures):
        raise TrustError(f"{where} has a signature of no member")
    if closing is None or not closing.handover:
        if len(signers) < supermajority(len(roster)):
            raise TrustError(f"{where} lacks a supermajority")
    elif [(m.seat, m.identity) for m in closing.roster] != [(m.seat, m.identity) for m in signers]:
        raise TrustError(f"{where} is a handover that is not signed by exactly its next roster")
    elif not may_hand_over(roster, closing.roster, with_relay=with_relay):
        raise TrustError(f"{where} is a handover with too few signers")
    return signers


class RosterHistory:
    """Verifies checkpoints in order, following the roster. Those that change no trust may be skipped."""

    def __init__(self, genesis: Genesis) -> None:
        self.session = genesis.session_id
        self.epoch = 0
        self.roster = genesis.roster
        self.roster_hash = roster_hash(self.roster)
        self.lineage = self.session
        self._relay_key = genesis.terms.settings.relay_key

    def statement(
        self, position: int, ticks: int, hash: bytes, closing: Closing | None = None, snapshot: bytes = b""
    ) -> Statement:
        """A statement about the current epoch."""
        return Statement(
            self.session, self.epoch, self.roster_hash, self.lineage, position, ticks, hash, closing, snapshot
        )

    def verify(self, checkpoint: Checkpoint) -> Roster:
        """The members who vouch for a checkpoint of the current roster. Raises TrustError."""
        statement = checkpoint.statement
        if statement.session != self.session:
            raise TrustError("a checkpoint is from another match")
        follows = (statement.roster_hash, statement.lineage) == (self.roster_hash, self.lineage)
        if statement.epoch < self.epoch or not follows:
            raise TrustError(f"a checkpoint of epoch {statement.epoch} does not follow the roster's history")
        signers = vouchers(checkpoint, self.roster, with_relay=bool(self._relay_key))
        needs_relay = statement.is_handover and self._relay_key
        if needs_relay and recover(relay_digest(statement), checkpoint.relay_signature) != self._relay_key:
            raise TrustError(f"the handover of epoch {statement.epoch} lacks the relay's signature")
        return signers

    def follow(self, statement: Statement) -> None:
        """Move past a verified statement."""
        self.epoch = statement.epoch
        if statement.closing is not None:
            self.epoch += 1
            self.roster = statement.closing.roster
            self.roster_hash = roster_hash(self.roster)
            if statement.closing.handover:
                self.lineage = statement.digest
