from meshnode.session.frames import Vote
from meshnode.session.votes import Tally
from meshnode.trust.checkpoint import Statement
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Member, roster_hash


def test_once_a_checkpoint_is_complete_only_a_vote_that_must_be_passed_on_is_taken():
    identities, tally, blank = [Identity() for _ in range(4)], Tally(), bytes(32)
    roster = tuple(Member(seat, each.public, b"") for seat, each in enumerate(identities))
    statement = Statement(blank, 0, roster_hash(roster), blank, 0, 0, blank)
    digest, voters = statement.digest, {each.public for each in identities}
    tally.open(statement, digest)

    def is_taken(voter, *, closes=False):
        return tally.add(voter.public, Vote(digest, voter.sign(digest), closes), voters, 0) == voter.public

    for voter in identities[:3]:
        assert tally.checkpoint(digest, roster, 0) is None
        assert is_taken(voter)
    assert len(tally.checkpoint(digest, roster, 0).signatures) == 3
    assert not is_taken(identities[3])
    assert is_taken(identities[3], closes=True)
