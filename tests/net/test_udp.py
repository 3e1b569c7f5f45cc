import asyncio
import os
import socket
import sys
import time

import pytest

from meshnode.net import quic, socket_io, udp
from meshnode.net.address import format_address, parse_address
from meshnode.net.udp import Impairment, Links
from meshnode.trust.identity import Identity


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture
async def make():
    made = []

    def make(host="127.0.0.1", **options):
        identity = Identity()
        links = Links(identity, (host, 0), **options)
        links.key, links.frames = identity.public, []
        links.on_frame = lambda peer, frame: links.frames.append((peer, frame))
        made.append(links)
        return links

    yield make
    for links in made:
        links.abort()


async def link(a, b, host="127.0.0.1"):
    b.add_peer(a.key)
    a.add_peer(b.key, [(host, b.port)])
    await until(lambda: a.path(b.key) and b.path(a.key))


async def echo(a, b, frame=bytes(50_000)):
    b.on_frame = b.send
    a.send(b.key, frame)
    a.flush()
    await until(lambda: a.frames)
    assert a.frames.pop() == (b.key, frame)


def has_ipv6():
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        return False
    return True


@pytest.mark.parametrize(
    "engines", [("qh3", "qh3"), ("aioquic", "aioquic"), ("qh3", "aioquic")], ids="-".join
)
async def test_frames_cross_real_sockets(make, engines):
    a, b = (make(quic=engine) for engine in engines)
    await link(a, b)
    await echo(a, b)
    await echo(a, b, b"small")


@pytest.mark.parametrize(
    ("bound", "dialled"), [("::1", "::1"), ("", "127.0.0.1"), ("", "::1"), ("", "localhost")]
)
async def test_both_families_and_host_names(make, bound, dialled):
    if dialled == "::1" and not has_ipv6():
        pytest.skip("this machine has no IPv6 loopback")
    a, b = make(bound), make(bound)
    await link(a, b, dialled)
    await echo(a, b)


async def test_a_connection_reset_does_not_deafen_the_socket(make):
    class Resetting:
        def __init__(self, real):
            self.real, self.calls = real, 0

        def __getattr__(self, name):
            def receive(*arguments):
                self.calls += 1
                if self.calls % 2:
                    raise ConnectionResetError
                return getattr(self.real, name)(*arguments)

            return receive if name.startswith("recv") else getattr(self.real, name)

    a, b = make(), make()
    a._io.socket = Resetting(a.socket)
    await link(a, b)
    await echo(a, b)
    assert a._io.socket.calls > 2


async def test_a_system_with_no_offload_talks_to_one_with_it(make, monkeypatch):
    a = make()
    monkeypatch.setattr(socket_io, "UDP_GRO", -1)
    b = make()
    assert not b._io.has_offload
    await link(a, b)
    await echo(a, b, os.urandom(300_000))


async def test_a_device_that_refuses_offload_gets_single_packets(make, monkeypatch):
    a, b = make(is_node=False), make()  # so that packets are narrow, and go in bursts
    await link(a, b)
    monkeypatch.setattr(socket_io, "UDP_SEGMENT", -1)
    await echo(a, b, os.urandom(300_000))


def sizes_sent_by(links):
    sizes, send_burst = [], links.endpoint.transmit_burst

    def note(tag, packets, address):
        sizes.extend(map(len, packets))
        send_burst(tag, packets, address)

    links.endpoint.transmit_burst = note
    return sizes


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has wide packets")
@pytest.mark.parametrize("buffer_bytes", [udp.SOCKET_BUFFER_BYTES, 200_000])
async def test_nodes_on_one_machine_send_wide_packets_both_ways(make, monkeypatch, buffer_bytes):
    monkeypatch.setattr(udp, "SOCKET_BUFFER_BYTES", buffer_bytes)
    a, b = make(), make("")
    sent = [sizes_sent_by(a), sizes_sent_by(b)]
    await link(a, b)
    await echo(a, b, os.urandom(3_000_000))
    assert all(2000 < max(sizes) <= buffer_bytes // 64 for sizes in sent)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has wide packets")
@pytest.mark.parametrize("other", [{"quic": "aioquic"}, {"is_node": False}, {"impairment": Impairment(1)}])
@pytest.mark.parametrize("dials", [True, False])
async def test_wide_packets_take_both_ends(make, other, dials):
    a, b = make(), make(**other)
    sizes = sizes_sent_by(a)
    await (link(a, b) if dials else link(b, a))
    await echo(a, b, os.urandom(100_000))
    assert max(sizes) <= quic.PACKET_BYTES


async def test_a_coarse_monotonic_clock_does_not_reach_quic(make, monkeypatch):
    fine = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: fine() // 0.0156 * 0.0156)
    monkeypatch.setattr(time, "monotonic_ns", lambda: int(time.monotonic() * 1e9))
    a, b = make(), make()
    flush, times = a.endpoint.flush, []
    a.endpoint.flush = lambda now_ns: times.append(now_ns) or flush(now_ns)
    await link(a, b)
    await echo(a, b, bytes(300_000))
    assert len(set(times)) == len(times) > 5


async def test_a_loop_with_no_readers_works_too(make, monkeypatch):
    def refuse(*arguments):
        raise NotImplementedError

    with monkeypatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "add_reader", refuse)
        a, b = make(), make()
    await link(a, b)
    await echo(a, b)


async def test_impairment_adds_lag_and_large_frames_survive_its_loss(make):
    a, b = (make(impairment=Impairment(lag_ms=10, jitter_ms=2, loss=0.05, seed=seed)) for seed in (1, 2))
    await link(a, b)
    await echo(a, b)
    await until(lambda: (path := a.path(b.key)) and path.rtt_ms > 15)


async def test_close_delivers_what_was_queued_and_frees_the_port(make):
    a, b = make(), make()
    await link(a, b)
    a.send(b.key, bytes(20_000))
    await a.close()
    await until(lambda: b.frames and b.path(a.key) is None)
    Links(Identity(), ("127.0.0.1", a.port)).abort()


def test_aioquic_stands_in_where_qh3_does_not_load(monkeypatch):
    assert isinstance(quic.pick_engine(), quic.Qh3)
    monkeypatch.setitem(sys.modules, "qh3", None)
    assert isinstance(quic.pick_engine(), quic.Aioquic)


@pytest.mark.parametrize("text", ["10.0.0.1:7400", "[::1]:1", "example.org:65535"])
def test_addresses_read_back(text):
    assert format_address(parse_address(f" {text} ")) == text


@pytest.mark.parametrize(
    "text", ["", "host", ":1", "[::1]", "::1:7400", "h:x", "h:65536", "udp://h:1", "a b:1"]
)
def test_bad_addresses_are_named(text):
    with pytest.raises(ValueError, match=r"address|port|host"):
        parse_address(text)
