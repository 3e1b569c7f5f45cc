"""A player who breaks the rules spoils nothing for the others."""

import pytest

from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.audience import HISTORY_FRAME_BYTES, MAX_CLIENTS
from meshnode.relayfallback.chain.intake import MAX_ITEMS_PER_S
from meshnode.relayfallback.chain.links import (
    HAS_SHARE,
    MAX_PAYLOAD_BYTES,
    Note,
    NoteBatch,
    decode_extras,
    decode_link,
    encode,
    note_digest,
    read_note,
    sign_input,
)
from meshnode.relayfallback.chain.sequencer import MAX_REQUESTS_PER_S
from meshnode.sim.chain import ChainMatch
from meshnode.ticks.items import Input, Post
from meshnode.ticks.records import MISSING, pack_messages
from meshnode.trust.identity import Identity


class Rogue:
    """Speaks to the relay under the key of player 1, whose node is stopped."""

    def __init__(self, **options):
        self.match = match = ChainMatch(2, tick_rate=10, drop_timeout_ms=60_000, **options)
        match.run_until(tick=9)
        match.kill(1)
        self.identity = match.identities[1]
        self.session = match[0].started.charter.genesis.session_id
        chained = [note for link in match.log.read() for note in _notes(link) if note.seat == 1]
        self.next_item = sum(len(read_note(note).items) for note in chained)

    def send(self, frame, key=None):
        """Returns what the relay answers."""
        relay, key = self.match.relay, key or self.identity.public
        now_ns = self.match.relay_host.local_ns(self.match.now_ns)
        relay.receive(key, frame if isinstance(frame, bytes) else encode(frame), now_ns)
        return [frames.decode_reply(reply) for to, reply in relay.outgoing if to == key]

    def note(self, *items, skip=0, signer=None):
        batch = encode(NoteBatch(self.next_item + skip, list(items)))
        return frames.Submit(Note(batch, (signer or self.identity).sign(note_digest(self.session, batch))))

    def outcome(self):
        """What player 0 then gets from player 1."""
        self.match.run_until(tick=20)
        assert self.match[0].ended is None
        records = [tick.record for tick in self.match[0].ticks[12:]]
        payloads = [record.payloads[1] for record in records if record.statuses[1] != MISSING]
        return payloads + [message.data for message in self.match[0].messages]


def _notes(encoded):
    return decode_extras(decode_link(encoded).extras).notes


def post(text):
    return Post(pack_messages([text]))


def test_bad_inputs_are_left_out_and_the_first_good_one_counts():
    rogue = Rogue()
    own, session = rogue.identity, rogue.session
    bad = [
        b"",
        sign_input(Identity(), session, 15, b"\0stranger"),
        sign_input(rogue.match.identities[0], session, 15, b"\0rival"),
        sign_input(own, bytes(32), 15, b"\0other match"),
        sign_input(own, session, 15, b""),
        sign_input(own, session, 15, bytes([HAS_SHARE]) + b"short"),
        sign_input(own, session, 15, bytes(MAX_PAYLOAD_BYTES + 1)),
        sign_input(own, session, 15, b"\0cut")[:-1],
        sign_input(own, session, 2, b"\0late"),
        sign_input(own, session, 2**32 - 1, b"\0far ahead"),
    ]
    good = [
        sign_input(own, session, tick, b"\0" + text)
        for tick, text in [(16, b"b"), (15, b"a"), (15, b"again")]
    ]
    rogue.send(frames.Inputs(bad + good))
    assert rogue.outcome() == [b"a", b"b"]


def test_bad_notes_are_left_out_and_good_ones_are_put_in_order():
    rogue = Rogue()
    for frame in [
        rogue.note(post(b"forged"), signer=Identity()),
        rogue.note(Post(b"not packed")),
        rogue.note(Input(15, False, b"smuggled")),
        rogue.note(),
        rogue.note([3, {"__proto__": 1}]),
        rogue.note(post(b"after a gap"), skip=9),
        rogue.note(post(b"second"), skip=1),
        rogue.note(post(b"first")),
        rogue.note(post(b"first again")),
    ]:
        rogue.send(frame)
    assert rogue.outcome() == [b"first", b"second"]


@pytest.mark.parametrize(
    "noise", [b"", b"\xc1", b"\x91" * 100_000, b"\x92\x02\x91\x01", encode([1, -1, 0, 0, 0, 0])], ids=len
)
def test_noise_is_ignored(noise):
    rogue = Rogue()
    assert rogue.send(noise) == []
    assert rogue.outcome() == []


def test_a_spectator_cannot_speak_for_a_player():
    rogue, spectator = Rogue(), Identity().public
    rogue.send(frames.Hello(True), spectator)
    rogue.send(frames.Inputs([sign_input(rogue.identity, rogue.session, 15, b"\0replayed")]), spectator)
    rogue.send(rogue.note(post(b"replayed")), spectator)
    rogue.send(frames.Sync(10**6, 10**6, 0, 0, frames.PLAY), spectator)
    assert rogue.outcome() == []
    assert rogue.match[0].ticks[-1].players == (0, 1)


def test_a_spectator_cannot_take_an_open_seat():
    match = ChainMatch(1, open_seats=1)
    match.run_until(tick=0)
    now_ns = match.relay_host.local_ns(match.now_ns)
    match.relay.receive(Identity().public, encode(frames.Hello(False)), now_ns, may_play=False)
    assert frames.decode_reply(match.relay.outgoing[-1][1]).seats == match.terms.seats


def test_a_flood_is_cut_off_at_the_request_rate():
    rogue = Rogue()
    sync = encode(frames.Sync(0, 0, 0, 0, frames.PLAY))
    for _ in range(2 * MAX_REQUESTS_PER_S):
        rogue.match.relay.receive(
            rogue.identity.public, sync, rogue.match.relay_host.local_ns(rogue.match.now_ns)
        )
    assert MAX_REQUESTS_PER_S - 100 < len(rogue.send(sync)) <= MAX_REQUESTS_PER_S


def test_spectators_past_the_limit_are_refused_but_a_player_is_not():
    rogue = Rogue(late_players=1)
    replies = [rogue.send(frames.Hello(True), b"%33d" % number)[-1] for number in range(MAX_CLIENTS - 1)]
    assert [type(reply) for reply in replies[-2:]] == [frames.Welcome, frames.Refusal]
    assert isinstance(rogue.send(frames.Hello(False), rogue.match.keys[2])[-1], frames.Welcome)


def test_history_is_served_from_any_position_in_bounded_pieces():
    rogue = Rogue()
    for _ in range(8):
        rogue.match[0].send(bytes(50_000))
        rogue.match.run_for(0.1)
    stored, served = list(rogue.match.log.read()), []
    while 7 + len(served) < len(stored):
        links = rogue.send(frames.Sync(7 + len(served), 2**32 - 1, 0, 0, frames.WATCH), b"w" * 33)[-1].links
        assert sum(len(encode(link)) for link in links) <= HISTORY_FRAME_BYTES
        served += map(encode, links)
    assert served == stored[7:]


def test_a_second_node_with_a_players_key_ends_the_first_and_no_message_is_doubled():
    match = ChainMatch(2, tick_rate=10)
    match.run_until(tick=5)
    twin, _ = match.spawn(1, entropy_seed=1)
    twin.send(b"twin")
    match.run_until(lambda: match[1].ended or twin.ended)
    match.run_for(1)
    assert (match[1].ended or twin.ended).reason == "another node with this key has taken the seat"
    assert [message.data for message in match[0].messages] == [b"twin"]


@pytest.mark.parametrize(("is_busy", "is_shown"), [(False, True), (True, False)])
def test_a_busy_relay_previews_only_what_is_well_ahead_of_its_tick(is_busy, is_shown):
    match = ChainMatch(2, tick_rate=30, input_delay=0)
    match.set_link(1, delay_ms=14)
    match.relay.is_busy = is_busy
    match.run_until(tick=60)
    sent, send = [], match.relay._send
    match.relay._send = lambda key, frame: (sent.append(type(frame)), send(key, frame))
    match.run_until(tick=90)
    assert (frames.Previews in sent) == is_shown


def test_a_flood_of_tiny_messages_is_held_to_a_rate():
    rogue = Rogue()
    rogue.send(rogue.note(Post(pack_messages([b""] * (MAX_ITEMS_PER_S + 1)))))
    assert not rogue.match.relay._intake.queue
    for skip in range(3):
        rogue.send(rogue.note(Post(pack_messages([b""] * (MAX_ITEMS_PER_S // 2))), skip=skip))
    assert len(rogue.match.relay._intake.queue) == 2
