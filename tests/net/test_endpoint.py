import gc
import os
import random
import sys

import pytest

from meshnode.net import connection, hello
from meshnode.net.address import CARRIED
from meshnode.net.connection import MAX_DATAGRAM_BYTES
from meshnode.net.transport import MAX_BACKLOG_BYTES, MAX_FRAME_BYTES
from meshnode.trust.identity import Identity
from tests.net.wire import MS, S, Wire

PAIRS = [("qh3", "qh3"), ("aioquic", "aioquic"), ("qh3", "aioquic"), ("aioquic", "qh3")]


@pytest.fixture(params=PAIRS, ids="-".join)
def engines(request):
    return request.param


def exchange(wire, a, b):
    a.frames.clear()
    b.frames.clear()
    a.endpoint.send(b.key, b"ping")
    b.endpoint.send(a.key, b"pong")
    wire.run(50 * MS)
    return (a.frames, b.frames) == ([b"pong"], [b"ping"])


def dial(wire, engines):
    """Only the first host knows where the other is."""
    a, b = (wire.host(engine) for engine in engines)
    b.endpoint.add_peer(a.key, [], wire.now)
    a.endpoint.add_peer(b.key, [b.address], wire.now)
    return a, b


def test_frames_of_every_size_arrive_and_none_blocks_later_ones(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    for size in [0, 1, *range(MAX_DATAGRAM_BYTES - 2, 1300, 3), 70_000, 5]:
        frame = os.urandom(size)
        a.endpoint.send(b.key, frame)
        wire.run_until(lambda: b.frames)
        assert b.frames.pop() == frame


def test_the_largest_frame_arrives_and_a_larger_one_is_dropped():
    wire = Wire()
    a, b = wire.pair(PAIRS[0])
    frame = os.urandom(MAX_FRAME_BYTES)
    for each in (frame + b"!", frame, b"after"):
        a.endpoint.send(b.key, each)
    wire.run_until(lambda: len(b.frames) == 2)
    assert b.frames == [frame, b"after"]


def test_small_frames_wait_behind_a_backlog_and_survive_loss(engines):
    wire = Wire(delay_ms=10)
    a, b = wire.pair(engines)
    wire.loss = 0.05
    frames = [os.urandom(200_000), *(b"%d" % n for n in range(50))]
    for frame in frames:
        a.endpoint.send(b.key, frame)
    wire.run_until(lambda: len(b.frames) == len(frames))
    assert b.frames == frames


@pytest.mark.parametrize("delay_ms", [1, 150])
def test_loss_delays_no_small_frame(engines, delay_ms):
    wire = Wire(delay_ms=delay_ms)
    a, b = wire.pair(engines)
    wire.loss = 0.05
    took = []
    b.endpoint.on_frame = lambda peer, frame: took.append(wire.now - int(frame))
    for _ in range(500):
        a.endpoint.send(b.key, b"%200d" % wire.now)
        wire.run(5 * MS)
    assert len(took) > 400
    assert set(took) == {delay_ms * MS}


def test_acknowledgements_ride_on_data(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    wire.log.clear()
    for _ in range(120):
        a.endpoint.send(b.key, bytes(200))
        b.endpoint.send(a.key, bytes(200))
        wire.run(16 * MS)
    alone = [packet for packet, *_ in wire.log if packet[8] > 1 and len(packet) < 200]
    assert len(a.frames) == len(b.frames) == 120
    assert len(alone) <= 6


def test_a_peer_that_stops_acknowledging_costs_bounded_memory(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    wire.passes = lambda packet, source, to: source == a.address or packet[8] <= 1  # only its probes
    for _ in range(40):
        a.endpoint.send(b.key, bytes(1 << 20))
        a.endpoint.send(b.key, bytes(100))
        wire.run(100 * MS)
    assert MAX_BACKLOG_BYTES - (1 << 20) < a.endpoint.backlog_bytes(b.key) <= MAX_BACKLOG_BYTES + 4


def test_datagrams_to_such_a_peer_are_bounded_too(engines, monkeypatch):
    monkeypatch.setattr(connection, "MAX_BACKLOG_BYTES", 200_000)
    wire = Wire()
    a, b = wire.pair(engines)
    wire.passes = lambda packet, source, to: source == a.address or packet[8] <= 1
    link, held = a.endpoint._links[b.key], []
    for _ in range(1000):
        a.endpoint.send(b.key, bytes(1000))
        wire.run(5 * MS)
        held.append(a.engine.unsent_bytes(link.quic) + a.engine.unacknowledged_bytes(link.quic))
    assert max(held) < 400_000


def test_an_idle_minute_keeps_the_link(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    changes = []
    a.endpoint.on_link = lambda *change: changes.append(change)
    wire.run(70 * S)
    assert exchange(wire, a, b)
    assert not changes


def test_many_links_are_all_kept_up_but_not_probed_at_once():
    wire = Wire()
    hub, spokes = wire.host(), [wire.host() for _ in range(20)]
    for spoke in spokes:
        wire.introduce(hub, spoke)
    wire.run(2 * S)
    assert all(wire.linked(hub, spoke) for spoke in spokes)
    assert len({link.routes._routes[link.address].asked_ns for link in hub.endpoint._links.values()}) == 3


def test_long_play_uses_one_stream_and_changes_keys(engines, monkeypatch):
    monkeypatch.setattr(connection, "REKEY_NS", 2 * S)
    wire = Wire()
    a, b = wire.pair(engines)
    link = a.endpoint._links[b.key]
    for _ in range(300):
        a.endpoint.send(b.key, bytes(2000))
        b.endpoint.send(a.key, bytes(2000))
        wire.run(30 * MS)
    assert len(a.frames) == len(b.frames) == 300
    assert a.endpoint._links[b.key] is link
    assert link.quic.get_next_available_stream_id() <= 4
    assert a.engine.unsent_bytes(link.quic) + a.engine.unacknowledged_bytes(link.quic) < 5000


def test_memory_is_flat_over_long_lossy_play(engines):
    wire = Wire(delay_ms=20)
    a, b = wire.pair(engines)
    wire.loss, blocks = 0.03, []
    for _ in range(2):
        for count in range(400):
            a.endpoint.send(b.key, bytes(200 if count % 20 else 2000))  # one way, so b only acknowledges
            wire.run(16 * MS)
        assert len(b.frames) > 350
        wire.log.clear()
        b.frames.clear()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 300
    assert a.engine.unacknowledged_bytes(a.endpoint._links[b.key].quic) < 10_000


def test_an_unknown_key_gets_no_answer_and_leaves_no_state():
    wire = Wire()
    member, stranger = wire.host(), wire.host()
    stranger.endpoint.add_peer(member.key, [member.address], wire.now)
    wire.run(2 * S)
    assert {source for _, source, _ in wire.log} == {stranger.address}
    assert not member.endpoint._by_tag


def test_claiming_a_members_key_starts_no_connection():
    wire = Wire()
    member, friend = wire.host(), Identity()
    member.endpoint.add_peer(friend.public, [], wire.now)
    mask = Identity()
    mask.public = friend.public
    wire.host(identity=mask).endpoint.add_peer(member.key, [member.address], wire.now)
    for _ in range(100):
        wire.run(5 * MS)
        assert not member.endpoint._by_tag


def test_a_dialler_must_prove_its_key_inside_the_connection(engines):
    wire = Wire()
    a, b = dial(wire, engines)
    sign, signed = a.identity.sign, []

    def sign_only_the_dial(digest):
        signed.append(digest)
        return sign(digest) if len(signed) == 1 else Identity().sign(digest)

    a.identity.sign = sign_only_the_dial
    wire.run(S)
    assert len(signed) > 1
    assert b.endpoint.path(a.key, wire.now) is None


def test_a_copied_card_is_useless_without_the_certificates_key(engines):
    wire = Wire()
    a, b = dial(wire, engines)
    b.engine.certificate = Wire().host().engine.certificate
    b.endpoint._handshakes._signature = b.identity.sign(hello.card_digest(b.engine.certificate))
    wire.run(S)
    assert any(len(packet) > 1000 and source == b.address for packet, source, _ in wire.log)
    assert a.endpoint.path(b.key, wire.now) is b.endpoint.path(a.key, wire.now) is None


def test_an_unproved_address_never_gets_more_than_it_sent():
    wire = Wire()
    a, b = dial(wire, PAIRS[0])
    wire.run(S)
    a.endpoint.send(b.key, b"x")
    wire.run(S)
    for number, (packet, _, _) in enumerate([each for each in wire.log if each[2] == b.address]):
        victim = ("10.9.9.9", number)
        b.endpoint.receive(packet, victim, wire.now)
        wire.run(300 * MS)
        assert sum(len(sent) for sent, _, to in wire.log if to == victim) <= len(packet)
    assert exchange(wire, a, b)


def test_damaged_packets_change_nothing(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    rng = random.Random(1)
    for packet, source, to in list(wire.log):
        for _ in range(20):
            at = rng.randrange(len(packet))
            damaged = packet[:at] + rng.choice([b"", bytes([packet[at] ^ 0x55]) + packet[at + 1 :]])
            (a if to == a.address else b).endpoint.receive(damaged, source, wire.now)
    wire.run(100 * MS)
    assert exchange(wire, a, b)


@pytest.mark.parametrize(("same_port", "knows_address"), [(True, True), (True, False), (False, True)])
def test_a_restarted_peer_is_linked_again_within_about_a_second(engines, same_port, knows_address):
    wire = Wire()
    a, b = wire.pair(engines)
    wire.run(12 * S)
    wire.hosts.remove(b)
    again = wire.host(engines[1], b.identity, b.address if same_port else None)
    again.endpoint.add_peer(a.key, [a.address] if knows_address else [], wire.now)
    wire.run_until(lambda: wire.linked(a, again), within=1200 * MS)
    assert exchange(wire, a, again)


def test_a_changed_source_port_keeps_the_connection(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    link = a.endpoint._links[b.key]
    b.address = (b.address[0], 9999)
    b.endpoint.send(a.key, b"from a new port")
    wire.run(10 * MS)
    assert a.frames == [b"from a new port"]
    assert exchange(wire, a, b)
    assert a.endpoint._links[b.key] is link


@pytest.mark.parametrize("seed", range(6))
def test_nodes_started_in_any_order_all_link_despite_loss(seed):
    wire = Wire(delay_ms=20, jitter_ms=20, loss=0.1, seed=seed)
    book = [(Identity(), (f"10.1.0.{n}", 7400)) for n in range(4)]
    for identity, address in book:
        host = wire.host(wire.random.choice(["qh3", "aioquic"]), identity, address)
        for other, place in book:
            host.endpoint.add_peer(other.public, [place], wire.now)
        wire.run(wire.random.choice([0, 0, 3 * S]))
    pairs = [(a, b) for a in wire.hosts for b in wire.hosts if a is not b]
    wire.run_until(lambda: all(wire.linked(a, b) for a, b in pairs), within=10 * S)
    wire.loss = wire.jitter_ms = 0
    wire.run(S)
    assert all(exchange(wire, a, b) for a, b in pairs)


def test_a_link_falls_to_the_carrier_and_climbs_back(engines):
    wire = Wire()
    a, b = wire.pair(engines)
    for one, other in ((a, b), (b, a)):
        one.endpoint.carrier = lambda peer, packet, _, to=other.address: wire.put(packet, CARRIED, to)
        one.endpoint.carry(other.key, True, wire.now)

    def paths():
        found = (a.endpoint.path(b.key, wire.now), b.endpoint.path(a.key, wire.now))
        return {path and path.name for path in found}

    wire.run(S)
    assert paths() == {"direct"}
    wire.passes = lambda packet, source, to: source is CARRIED
    wire.run_until(lambda: paths() == {"relay"}, within=1200 * MS)
    assert exchange(wire, a, b)
    wire.run(20 * S)
    wire.passes = lambda packet, source, to: True
    wire.run_until(lambda: paths() == {"direct"}, within=1200 * MS)
    assert exchange(wire, a, b)


def test_a_goodbye_takes_the_link_down_at_once():
    wire = Wire()
    a, b = wire.pair(PAIRS[0])
    a.endpoint.close()
    wire.run(5 * MS)
    assert b.endpoint.path(a.key, wire.now) is None
