import msgspec
import pytest
from coincurve.utils import GROUP_ORDER_INT
from msgspec.structs import replace

from meshnode.trust.checkpoint import Checkpoint, Closing, RosterHistory, TrustError, may_hand_over
from meshnode.trust.identity import Identity, recover
from meshnode.trust.notary import Notary, Petition, Ruling
from meshnode.trust.terms import Genesis, Settings, Terms

PLAYERS = [Identity(bytes([number]) * 32) for number in range(1, 6)]
RELAY = Identity(b"r" * 32)


def history_of(count, relay=b"", event_key=b"k"):
    terms = Terms(Settings(relay_key=relay), tuple(player.public for player in PLAYERS[:count]), count)
    return RosterHistory(Genesis(terms, (event_key,) * count))


def signed(history, seats, closing=None):
    statement = history.statement(5, 5, bytes(32), closing)
    return Checkpoint(statement, tuple(PLAYERS[seat].sign(statement.digest) for seat in seats))


def handover(history, seats):
    return signed(history, seats, Closing(tuple(history.roster[seat] for seat in seats), b"", handover=True))


def test_a_signature_cannot_be_turned_into_another():
    signature = PLAYERS[0].sign(bytes(32))
    negated = signature[:32] + (GROUP_ORDER_INT - int.from_bytes(signature[32:64])).to_bytes(32)
    assert recover(bytes(32), signature) == PLAYERS[0].public
    assert recover(bytes(32), negated + bytes([signature[64] ^ 1])) is None


@pytest.mark.parametrize(
    ("seats", "cause"), [([0, 1], "supermajority"), ([0, 1, 1], "no member"), ([0, 1, 4], "no member")]
)
def test_a_checkpoint_needs_a_supermajority_of_different_members(seats, cause):
    history = history_of(4)
    assert len(history.verify(signed(history, [0, 1, 3]))) == 3
    with pytest.raises(TrustError, match=cause):
        history.verify(signed(history, seats))


def test_nothing_signed_in_one_match_is_valid_in_another_from_the_same_file():
    with pytest.raises(TrustError, match="another match"):
        history_of(2, event_key=b"new").verify(signed(history_of(2), [0, 1]))


def test_a_change_of_roster_cannot_be_skipped():
    history = history_of(4)
    history.follow(signed(history, [0, 1, 2], Closing(history.roster[:3], b"")).statement)
    with pytest.raises(TrustError, match="history"):
        history_of(4).verify(signed(history, [0, 1, 2]))


@pytest.mark.parametrize(
    ("members", "steady", "restarted", "alone", "with_relay"),
    [
        (2, 1, 0, False, True),
        (2, 1, 1, True, True),
        (3, 2, 0, True, True),
        (3, 1, 1, False, True),
        (3, 0, 2, False, False),
        (4, 2, 0, False, True),
        (4, 1, 2, False, False),
        (4, 1, 3, True, True),
    ],
)
def test_who_may_hand_over(members, steady, restarted, alone, with_relay):
    roster = history_of(members).roster
    signers = [
        *roster[:steady],
        *(replace(member, event_key=b"new") for member in roster[steady:][:restarted]),
    ]
    assert may_hand_over(roster, signers, with_relay=False) == alone
    assert may_hand_over(roster, signers, with_relay=True) == with_relay


def petition(notary, history, checkpoint, reachable):
    frame = msgspec.msgpack.encode(Petition(history.session, history.lineage, history.roster, checkpoint))
    reply = notary.answer(PLAYERS[0].public, frame, [PLAYERS[seat].public for seat in reachable])
    return msgspec.msgpack.decode(reply, type=Ruling).closing


def test_the_relay_countersigns_one_side_only_even_across_a_restart():
    history, notary = history_of(2, RELAY.public), Notary(RELAY)
    with pytest.raises(TrustError, match="relay's signature"):
        history.verify(handover(history, [0]))
    assert petition(notary, history, handover(history, [0]), reachable=[0, 1]) is None
    granted = petition(notary, history, handover(history, [0]), reachable=[0])
    assert history.verify(granted) == history.roster[:1]
    assert petition(Notary(RELAY, notary.stored), history, handover(history, [1]), reachable=[1]) == granted


def test_the_relay_refuses_a_handover_of_an_epoch_that_it_saw_end():
    history, notary = history_of(2, RELAY.public), Notary(RELAY)
    ended = signed(history, [0, 1], Closing(history.roster, b""))
    assert petition(notary, history, ended, reachable=[0]) == ended
    assert petition(notary, history, handover(history, [0]), reachable=[0]) == ended
