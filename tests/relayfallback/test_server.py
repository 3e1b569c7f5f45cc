"""The relay's sockets, with the server in this process."""

import asyncio
import datetime
import ipaddress
import os
import socket
import ssl

import aiohttp
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from meshnode.net import hello
from meshnode.net.udp import Links
from meshnode.relayfallback import doctor, messages, mirror
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.limits import Limits
from meshnode.relayfallback.server import Server, load_tls
from meshnode.relayfallback.uplink import Uplink
from meshnode.relayfallback.url import RelayUrl
from meshnode.session import ladder
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Settings


@pytest.fixture
async def serve():
    servers = []

    async def serve(tls=None, **limits):
        identity = Identity()
        servers.append(server := Server(identity, ("127.0.0.1", 0), Archive(None), limits=Limits(**limits)))
        await server.start(tls)
        return RelayUrl("wss" if tls else "ws", "127.0.0.1", server.port, identity.public)

    yield serve
    for server in servers:
        await server.close()


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as made:
        yield made


async def log_in(session, url, signer=None, **options):
    identity, websocket = Identity(), await session.ws_connect(str(url), **options)
    nonce = bytes.fromhex((await websocket.receive_json())["nonce"])
    signature = (signer or identity).sign(messages.login_digest(url.key, nonce))
    await websocket.send_json({"op": "login", "key": identity.public.hex(), "signature": signature.hex()})
    return websocket


async def tunnel_trouble(url):
    links = Links(Identity(), ("127.0.0.1", 0))
    uplink = Uplink(links, url, udp=False)
    try:
        async with asyncio.timeout(30):
            while uplink.trouble is None:
                await asyncio.sleep(0.01)
        return uplink.trouble
    finally:
        uplink.task.cancel()
        links.abort()


async def test_a_browser_must_prove_its_key(serve, session):
    websocket = await log_in(session, await serve(), signer=Identity())
    assert (await websocket.receive_json())["event"] == "refused"
    assert (await websocket.receive()).type is aiohttp.WSMsgType.CLOSE


async def test_a_browser_is_refused_by_a_running_mesh(serve, session):
    url, events = await serve(), []
    host = ladder.Lobby(Identity(), messages.Host(Settings(), 1, protocol=1), relay=url)
    host.on_event = events.append
    await host.match()
    websocket = await log_in(session, url)
    await websocket.send_json({"op": "join", "protocol": 1, "code": events[0]["code"]})
    assert "a browser cannot join" in (await websocket.receive_json())["reason"]
    await host.close()


async def test_too_many_sockets_and_too_large_a_message_are_refused(serve, session):
    url = await serve(connections_per_address=1)
    websocket = await log_in(session, url)
    with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
        await session.ws_connect(str(url))
    with pytest.raises((ConnectionError, TypeError)):
        await websocket.send_bytes(bytes(4 << 20))
        await websocket.receive_json()


async def test_wss(serve, session, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=relay"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False
    )
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "both.pem").write_bytes(pem + secret)
    url = await serve(load_tls(tmp_path / "both.pem", None))
    websocket = await log_in(session, url, ssl=ssl.create_default_context(cadata=pem.decode()))
    await websocket.send_json({"op": "host", "protocol": 1, "players": 2, "settings": {}})
    assert (await websocket.receive_json())["event"] == "lobby"
    assert "TLS failed: self" in await tunnel_trouble(url)


async def test_a_redirect_is_not_followed(serve):
    url = await serve()

    async def redirect(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 302 Found\r\nLocation: http{url.tunnel[2:]}\r\n\r\n".encode())
        writer.close()

    async with await asyncio.start_server(redirect, "127.0.0.1", 0) as other:
        assert "redirect" in await tunnel_trouble(url._replace(port=other.sockets[0].getsockname()[1]))


async def test_a_closed_port_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = RelayUrl("ws", *closed.getsockname(), Identity().public)
        assert await tunnel_trouble(url) == "connection refused"


async def test_an_unverified_address_never_gets_more_than_it_sent(serve):
    url, loop = await serve(), asyncio.get_running_loop()
    knock = hello.knock(Identity().public, url.key, bytes(8))
    questions = [knock, mirror.request(bytes(8), open_firewall=True)]
    ignored = [each[:size] for each in questions for size in range(0, len(each), 7)] + [os.urandom(1200)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stranger:
        stranger.setblocking(False)
        for question, answers in zip(questions, (1, 2), strict=True):
            for packet in (*ignored, question):
                stranger.sendto(packet, (url.host, url.port))
            replies = [await asyncio.wait_for(loop.sock_recv(stranger, 2048), 30) for _ in range(answers)]
            assert sum(map(len, replies)) <= len(question)
        with pytest.raises(BlockingIOError):
            stranger.recv(2048)


async def test_a_relay_with_another_key_is_named_as_the_trouble(serve, monkeypatch):
    monkeypatch.setattr(ladder, "ANSWER_S", 1)
    monkeypatch.setattr(doctor, "PATIENCE_S", 1)
    url = (await serve())._replace(key=Identity().public)
    lobby = ladder.Lobby(Identity(), messages.Host(Settings(), 1, protocol=1), relay=url)
    findings, failure = await asyncio.gather(doctor.examine(url), lobby.match(), return_exceptions=True)
    assert f"the relay at {url.place} does not answer" in str(failure)
    assert not findings.is_reachable
    assert "no match through this relay" in doctor.describe(findings)
