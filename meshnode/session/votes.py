"""Gathers members' signatures on this node's own statements into checkpoints."""

from meshnode.buckets import Buckets
from meshnode.session.frames import Vote
from meshnode.trust.checkpoint import Checkpoint, Statement
from meshnode.trust.identity import recover
from meshnode.trust.terms import Roster, supermajority

VOTES_KEPT = 16  # per signer, and this node's own open statements
VOTES_PER_SECOND = 500  # from one peer


class Tally:
    def __init__(self) -> None:
        self._own: dict[bytes, Statement] = {}
        self._votes: dict[bytes, dict[bytes, bytes]] = {}  # signer -> digest -> signature
        self._settled = b""  # the digest of the newest checkpoint
        self._rates = Buckets(VOTES_PER_SECOND, VOTES_PER_SECOND)

    def open(self, statement: Statement, digest: bytes) -> None:
        self._own[digest] = statement
        if len(self._own) > VOTES_KEPT:
            del self._own[next(iter(self._own))]

    def add(self, source: bytes, vote: Vote, voters: set[bytes], now_ns: int) -> bytes | None:
        """The signer of a vote that is valid and new, and still of use here or to others."""
        if vote.digest == self._settled and not vote.closes:
            return None
        signer = recover(vote.digest, vote.signature) if self._rates.take(source, now_ns) else None
        return signer if signer in voters and signer and self.keep(signer, vote) else None

    def keep(self, signer: bytes, vote: Vote) -> bool:
        votes = self._votes.setdefault(signer, {})
        if vote.digest in votes:
            return False
        votes[vote.digest] = vote.signature
        if len(votes) > VOTES_KEPT:
            del votes[next(iter(votes))]
        return True

    def checkpoint(self, digest: bytes, roster: Roster, epoch: int) -> Checkpoint | None:
        """The checkpoint of an open statement, once, as soon as a supermajority has signed it."""
        statement = self._own.get(digest)
        if statement is None or statement.epoch != epoch:
            return None
        signatures = [vote for member in roster if (vote := self._votes.get(member.identity, {}).get(digest))]
        if len(signatures) < supermajority(len(roster)):
            return None
        del self._own[digest]
        self._settled = digest
        return Checkpoint(statement, tuple(signatures))
