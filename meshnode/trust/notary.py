"""The relay's part in handovers: it lets at most one side of a stalled match go on.

It countersigns one handover per lineage, so each descends from the last. A member that has signed a
handover and then learns that the epoch had its ordinary end asks too, and the first to be shown stands.
"""

from collections.abc import Collection

import msgspec
from msgspec import Struct, field

from meshnode.trust.checkpoint import Checkpoint, relay_digest, vouchers
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Digest, Roster, roster_hash

HANDOVERS_KEPT = 64


class Petition(Struct, array_like=True):
    """From a member. With no checkpoint, it only asks for news."""

    session: Digest
    lineage: Digest
    roster: Roster
    checkpoint: Checkpoint | None = None


class Ruling(Struct, array_like=True):
    closing: Checkpoint | None  # the one that stands
    reachable: tuple[bytes, ...]  # the roster's identities that the relay can reach


class _Memory(Struct):
    version: int = 1
    session: bytes = b""
    handovers: list[Checkpoint] = field(default_factory=list)
    ended: Checkpoint | None = None  # the newest ordinary end that it was shown since the last handover


class Notary:
    """One per match. Whenever `stored` changes, write it to disk before sending the answer."""

    def __init__(self, identity: Identity, stored: bytes = b"") -> None:
        self.stored = stored
        self._identity = identity
        self._memory = msgspec.msgpack.decode(stored, type=_Memory) if stored else _Memory()

    def answer(self, peer: bytes, frame: bytes, reachable: Collection[bytes]) -> bytes | None:
        """The reply to a player's frame, if any. `reachable` holds the keys that the relay hears now."""
        try:
            petition = msgspec.msgpack.decode(frame, type=Petition)
            if all(member.identity != peer for member in petition.roster):
                return None
            present = tuple(member.identity for member in petition.roster if member.identity in reachable)
            return msgspec.msgpack.encode(Ruling(self._rule(petition, present), present))
        except (ValueError, RecursionError):
            return None

    def _rule(self, petition: Petition, present: tuple[bytes, ...]) -> Checkpoint | None:
        memory, checkpoint = self._memory, petition.checkpoint
        if memory.session not in (b"", petition.session):
            return None
        if petition.lineage != (
            memory.handovers[-1].statement.digest if memory.handovers else petition.session
        ):
            return next(
                (each for each in memory.handovers if each.statement.lineage == petition.lineage), None
            )
        if checkpoint is None or (closing := checkpoint.statement.closing) is None:
            return None
        statement = checkpoint.statement
        claimed = (petition.session, petition.lineage, roster_hash(petition.roster))
        if (statement.session, statement.lineage, statement.roster_hash) != claimed:
            return None
        if memory.ended is not None and statement.epoch <= memory.ended.statement.epoch:
            return memory.ended
        vouchers(checkpoint, petition.roster, with_relay=True)
        if not closing.handover:
            memory.ended = checkpoint
        elif set(present) <= {member.identity for member in closing.roster}:
            checkpoint = Checkpoint(
                statement, checkpoint.signatures, self._identity.sign(relay_digest(statement))
            )
            memory.handovers, memory.ended = [*memory.handovers, checkpoint][-HANDOVERS_KEPT:], None
        else:
            return None
        memory.session = petition.session
        self.stored = msgspec.msgpack.encode(memory)
        return checkpoint
