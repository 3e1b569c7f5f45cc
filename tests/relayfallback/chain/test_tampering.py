"""Each way to falsify a chain is caught and named, in an audit and by a live client."""

import gzip

import msgspec
import pytest
from coincurve.utils import GROUP_ORDER_INT
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.audit import audit, export_log, read_log
from meshnode.relayfallback.chain.client import ChainClient
from meshnode.relayfallback.chain.links import (
    FOLLOWS,
    Note,
    NoteBatch,
    decode_extras,
    encode,
    note_digest,
    sign_input,
)
from meshnode.relayfallback.chain.store import ChainStore
from meshnode.relayfallback.chain.verifier import ChainError
from meshnode.ticks.items import Pause
from meshnode.ticks.notices import Checkpointed, Ended, Seed, Started
from meshnode.ticks.stream import Final, Tick
from meshnode.trust.checkpoint import Closing, RosterHistory
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Member
from meshnode.units import SECOND_NS
from tests.relayfallback.chain.recorded import Recorded

MATCH = Recorded()
AT = MATCH.position(4)
LINK = MATCH.links[AT]
BEFORE = MATCH.links[:AT]


def watch(links, welcome=None):
    """A spectator that has been sent these links."""
    terms = MATCH.genesis.terms
    client = ChainClient(terms, Identity(), MATCH.rules, spectate=True)
    welcome = welcome or frames.Welcome(encode(MATCH.genesis), MATCH.charter.signatures, terms.seats, 0)
    for frame in [welcome, *(frames.Links([link]) for link in links)]:
        client.receive(MATCH.relay.public, encode(frame), 0)
    return client


def with_input(seat, message):
    return (*LINK.inputs[:seat], message, *LINK.inputs[seat + 1 :])


def signed_note(seat, *items, signer=None, first=None):
    done = [note for link in BEFORE for note in decode_extras(link.extras).notes if note.seat == seat]
    count = sum(len(msgspec.msgpack.decode(note.batch)[1]) for note in done)
    batch = encode(NoteBatch(count if first is None else first, list(items)))
    signature = (signer or MATCH.players[seat]).sign(note_digest(MATCH.session, batch))
    return Note(batch, signature, seat, decode_extras(LINK.extras).time_ns - 1)


def high_s(signature):
    s = GROUP_ORDER_INT - int.from_bytes(signature[32:64])
    return signature[:32] + s.to_bytes(32) + bytes([signature[64] ^ 1])


OTHER_VERSION = MATCH.resigned(AT, inputs=with_input(1, b""))
FAULTS = {
    "tick 4 was changed": [replace(LINK, inputs=with_input(1, b""))],
    "tick 4 was changed:": [replace(LINK, signature=high_s(LINK.signature))],
    "tick 4 was spliced in from another match": [MATCH.resigned(AT, session=bytes(32), previous=b"\1" * 65)],
    "tick 4 holds a forged input: player 1 did not sign it": [
        MATCH.resigned(AT, inputs=with_input(1, sign_input(MATCH.relay, MATCH.session, 4, b"\0")))
    ],
    "tick 4 holds a forged input: player 0 did not sign it": [
        MATCH.resigned(AT, inputs=with_input(0, LINK.inputs[1]))
    ],
    "tick 4 holds a forged input: player 2 did not sign it": [
        MATCH.resigned(AT, inputs=with_input(2, sign_input(MATCH.players[2], bytes(32), 4, b"\0")))
    ],
    "tick 4 holds a moved input: player 1 signed it for tick 3": [
        MATCH.resigned(AT, inputs=with_input(1, MATCH.links[MATCH.position(3)].inputs[1]))
    ],
    "the relay signed two versions of tick 4": [LINK, OTHER_VERSION],
    "the relay signed two versions of the link before tick 5": [OTHER_VERSION, MATCH.links[AT + 1]],
    "tick 4 does not list exactly the joined players": [MATCH.resigned(AT, inputs=LINK.inputs[:2])],
    "tick 4 holds a forged note of player 1": [
        MATCH.resigned(AT, notes=(signed_note(1, Pause(True), signer=MATCH.relay),))
    ],
    "tick 4 holds a note of player 1 out of order": [
        MATCH.resigned(AT, notes=(signed_note(1, Pause(True), first=0),))
    ],
    "the relay closed tick 4 during a pause": [MATCH.resigned(AT, notes=(signed_note(1, Pause(True)),))],
    "time runs backwards in tick 4": [MATCH.resigned(AT, time_ns=1)],
    "tick 4 changes the roster against the rules": [MATCH.resigned(AT, joined=(9,))],
    "tick 4 asks for a checkpoint of a false roster": [
        MATCH.resigned(
            AT,
            ask=RosterHistory(MATCH.genesis).statement(
                0, 0, bytes(32), Closing((Member(0, MATCH.relay.public, b""),), b"")
            ),
        )
    ],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault):
    links = BEFORE + FAULTS[fault]
    with pytest.raises(ChainError, match=fault):
        MATCH.audit(links)
    *events, ended = watch(links).events
    assert isinstance(ended, Ended)
    assert fault in ended.reason
    assert ended.last_tick == max(event.number for event in events if isinstance(event, Tick)) <= 4


def test_a_deleted_tick_is_named():
    links = BEFORE + MATCH.links[AT + 1 :]
    with pytest.raises(ChainError, match="tick 4 was deleted"):
        MATCH.audit(links)
    client = watch(links)
    client.poll(0)
    assert frames.decode_request(client.outgoing[-1][1]).position == AT
    client.poll(61 * SECOND_NS)
    assert client.events[-1] == Ended("the relay withholds the link after tick 3", 3)


def test_reordered_ticks_are_named_in_a_log_and_put_in_order_by_a_client():
    links = [*BEFORE, MATCH.links[AT + 1], LINK, *MATCH.links[AT + 2 :]]
    with pytest.raises(ChainError, match="tick 4 was reordered: it comes after tick 5"):
        MATCH.audit(links)
    given = [event for event in watch(links).events if isinstance(event, Final | Checkpointed | Ended)]
    assert given == [event for event in MATCH.audit() if isinstance(event, Final | Checkpointed | Ended)]


def test_a_tick_given_twice_is_named_in_a_log():
    with pytest.raises(ChainError, match="tick 4 is in the log twice"):
        MATCH.audit([*BEFORE, LINK, LINK])


def test_a_relay_that_tells_two_players_two_stories_is_caught_when_they_compare():
    note = signed_note(1, OTHER_VERSION.header())
    note.time_ns = decode_extras(MATCH.links[AT + 1].extras).time_ns - 1
    ended = watch([*BEFORE, LINK, MATCH.resigned(AT + 1, notes=(note,))]).events[-1]
    assert "the relay signed two versions of tick 4" in ended.reason
    assert OTHER_VERSION.signature.hex() in ended.reason


def test_a_player_cannot_frame_the_relay():
    note = signed_note(
        1, replace(LINK.header(), signature=MATCH.players[1].sign(LINK.header().digest(MATCH.session)))
    )
    note.time_ns = decode_extras(MATCH.links[AT + 1].extras).time_ns - 1
    assert MATCH.audit([*BEFORE, LINK, MATCH.resigned(AT + 1, notes=(note,))])[-1].number == 5


def test_an_input_cannot_be_chained_without_the_one_that_it_follows():
    inputs = list(MATCH.links[AT + 1].inputs)
    inputs[1] = sign_input(MATCH.players[1], MATCH.session, 5, bytes([FOLLOWS]))
    after = MATCH.resigned(AT + 1, inputs=inputs, previous=OTHER_VERSION.signature)
    with pytest.raises(ChainError, match="tick 5 holds an input of player 1 without the one that it follows"):
        MATCH.audit([*BEFORE, OTHER_VERSION, after])


def test_a_checkpoint_short_of_signatures_is_named():
    at = MATCH.find(lambda _, extras: extras.checkpoint)
    checkpoint = decode_extras(MATCH.links[at].extras).checkpoint
    short = replace(checkpoint, signatures=checkpoint.signatures[:1])
    with pytest.raises(ChainError, match="holds a false checkpoint"):
        MATCH.audit([*MATCH.links[:at], MATCH.resigned(at, checkpoint=short)])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_no_bit_of_a_link_can_change_unnoticed(data):
    at = data.draw(st.integers(0, AT))
    damaged = bytearray(encode(MATCH.links[at]))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ChainError):
        list(audit(MATCH.charter, [*map(encode, MATCH.links[:at]), bytes(damaged)], MATCH.rules))


def test_a_client_refuses_a_start_that_is_not_the_one_agreed():
    genesis, signatures, seats = MATCH.genesis, MATCH.charter.signatures, MATCH.genesis.terms.seats
    faster = replace(
        genesis, terms=replace(genesis.terms, settings=replace(genesis.terms.settings, tick_rate=240))
    )
    for welcome, reason in [
        (frames.Welcome(encode(faster), signatures, seats, 0), "other settings"),
        (frames.Welcome(encode(genesis), signatures, seats[::-1], 0), "seats other players"),
        (
            frames.Welcome(encode(replace(genesis, nonce=b"other")), signatures, seats, 0),
            "not signed by every founder",
        ),
        (frames.Welcome(b"\xc1", signatures, seats, 0), "malformed"),
    ]:
        (ended,) = watch([], welcome).events
        assert reason in ended.reason


def test_a_client_hears_only_the_relay_and_ignores_noise():
    client = watch([])
    client.receive(MATCH.players[0].public, encode(frames.Links(MATCH.links)), 0)
    for noise in (b"", b"\x91\x0a", encode(frames.Previews([b"", bytes(72)])), b"\x91" * 100_000):
        client.receive(MATCH.relay.public, noise, 0)
    assert {type(event) for event in client.events} == {Started, Seed}


def test_an_exported_log_audits_and_a_damaged_one_says_so(tmp_path):
    store = ChainStore(":memory:")
    log, path = store.log("match"), tmp_path / "match.log"
    with pytest.raises(ValueError, match="no log of that match"):
        export_log(log, path)
    log.begin(encode(MATCH.charter))
    for position, link in enumerate(MATCH.links):
        log.append(position, encode(link), link.inputs is not None, False)
    export_log(log, path)
    assert list(audit(*read_log(path), MATCH.rules)) == MATCH.audit()
    with pytest.raises(FileExistsError):
        export_log(log, path)
    store.close()

    whole = path.read_bytes()
    for damaged in (
        whole[:-500],
        b"text",
        gzip.compress(b"text"),
        gzip.compress(gzip.decompress(whole)[:30]),
    ):
        path.write_bytes(damaged)
        with pytest.raises(ChainError, match=r"match\.log"):
            list(audit(*read_log(path), MATCH.rules))
