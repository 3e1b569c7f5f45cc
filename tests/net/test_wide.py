"""Wide packets go only where they are sure to fit."""

import os

from meshnode.net.hello import TAG_BYTES
from meshnode.net.quic import PACKET_BYTES
from meshnode.net.wide import Wide
from tests.net.wire import Wire

LARGE = os.urandom(200_000)


def host(wire, address, bound_port=None):
    return wire.host(address=address, wide=Wide(bound_port or address[1], 60_000))


def widest_in_an_exchange(wire, a, b):
    wire.run_until(lambda: wire.linked(a, b))
    wire.log.clear()
    a.frames.clear()
    b.frames.clear()
    a.endpoint.send(b.key, LARGE)
    b.endpoint.send(a.key, LARGE)
    wire.run_until(lambda: a.frames == b.frames == [LARGE])
    return max(len(packet) - TAG_BYTES for packet, _, _ in wire.log)


def test_two_machines_keep_to_narrow_packets():
    wire = Wire()
    a, b = host(wire, ("10.0.0.1", 7400)), host(wire, ("10.0.0.2", 7400))
    wire.introduce(a, b)
    assert widest_in_an_exchange(wire, a, b) <= PACKET_BYTES


def test_so_does_a_tunnel_that_looks_like_loopback_at_both_ends():
    wire = Wire()
    a, b = host(wire, ("127.0.0.1", 51_000), bound_port=7401), host(wire, ("127.0.0.1", 7400))
    a.endpoint.add_peer(b.key, [b.address], wire.now)
    b.endpoint.add_peer(a.key, [], wire.now)
    assert widest_in_an_exchange(wire, a, b) <= PACKET_BYTES


def test_a_wide_link_that_must_move_is_made_anew():
    wire = Wire()
    a, b = host(wire, ("127.0.0.1", 7400)), host(wire, ("127.0.0.1", 7401))
    wire.introduce(a, b)
    assert widest_in_an_exchange(wire, a, b) > 50_000

    a.address, b.address = ("10.0.0.1", 7400), ("10.0.0.2", 7401)
    wire.introduce(a, b)
    wire.run_until(
        lambda: (a.endpoint.address_of(b.key), b.endpoint.address_of(a.key)) == (b.address, a.address)
    )
    assert widest_in_an_exchange(wire, a, b) <= PACKET_BYTES
