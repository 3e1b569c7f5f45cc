"""The chain with a real relay process, real sidecars and real sockets."""

import asyncio
from contextlib import AsyncExitStack, closing

import msgspec

from meshnode.game.player import Player, assert_agreed
from meshnode.inputs import rules_for
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.chain.audit import audit
from meshnode.relayfallback.chain.frames import DATAGRAM_BYTES
from meshnode.relayfallback.chain.store import ChainStore
from meshnode.relayfallback.url import RelayUrl
from meshnode.replay.verdict import verify
from meshnode.session.driver import Driver
from meshnode.session.ladder import Lobby
from meshnode.ticks.stream import Tick
from meshnode.trust.checkpoint import Charter
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Settings
from tests.relayfallback.processes import PATIENT, SLOW, party, play

SENT = ["b25l", "dHdv"]


def read_store(folder):
    """The stored links of the only match, and its ticks' hashes once they have passed the audit."""
    with closing(ChainStore(folder / "relay" / "chain.sqlite3")) as store:
        (log,) = map(store.log, store.matches())
        links = list(log.read())
        events = audit(msgspec.msgpack.decode(log.charter, type=Charter), links, rules_for(""))
        return links, [event.hash.hex() for event in events if isinstance(event, Tick)]


def hashes(node):
    return [tick["hash"] for tick in node.all("tick")]


async def test_the_chain_goes_on_after_the_relay_is_killed(tmp_path):
    async with party(tmp_path) as room:
        await room.start_relay()
        nodes = [await room.host(2, "--mode", "relay", *SLOW, *PATIENT), await room.join()]
        await play(nodes)
        for sent in SENT:
            nodes[1].send("send", data=sent)
            nodes[1].send("input", payload=sent)
            await room.relay.kill()
            seen, stored = [hashes(node) for node in nodes], read_store(tmp_path)[1]
            assert all(each == stored[: len(each)] for each in seen)
            await room.start_relay(listen=RelayUrl.parse(room.url).place)
            for node in nodes:
                await node.first("tick", tick=len(stored) + 10)
                await node.first("message", data=sent)
                await node.first("tick", lambda tick, sent=sent: tick["inputs"][1].get("payload") == sent)
        await room.relay.kill()

        stored = read_store(tmp_path)[1]
        for node in nodes:
            ticks = node.all("tick")
            assert hashes(node) == stored[: len(ticks)]
            assert not any(tick["left"] for tick in ticks)
            assert [message["data"] for message in node.all("message")[2:]] == SENT
            assert [each for tick in ticks if (each := tick["inputs"][1].get("payload"))] == SENT


async def test_one_of_two_is_killed_and_the_other_plays_on_with_a_valid_replay(tmp_path):
    async with party(tmp_path) as room:
        await room.start_relay()
        host = await room.host(2, "--mode", "relay", "--record", tmp_path / "match.replay")
        guest = await room.join()
        await play([host, guest])
        before = len(host.all("tick"))
        await guest.kill()
        dropped = await host.first("tick", lambda tick: tick["tick"] >= before and len(tick["inputs"]) == 1)
        await host.first("tick", tick=dropped["tick"] + 30)
        assert await host.close() == 0
    verdict = verify(tmp_path / "match.replay")
    assert verdict.valid, verdict.reason
    assert verdict.hash == hashes(host)[verdict.ticks - 1]


async def test_sixteen_players_agree_on_ticks_larger_than_a_packet(tmp_path):
    """They share this process, each on its own socket."""
    identities, players = [Identity() for _ in range(16)], []
    settings = Settings(tick_rate=5, late="wait", drop_timeout_ms=60_000)
    seats = tuple(identity.public.hex() for identity in identities)
    meet = wire.Meet(settings, seats, len(seats), mode="relay", protocol=wire.PROTOCOL)

    async def enter(identity):
        lobby = Lobby(identity, meet, relay=RelayUrl.parse(room.url))
        stack.callback(lobby.abort)
        engine, transport = await lobby.match()
        players.append(player := Player(engine, lobby.terms))
        for tick in range(6):
            player.input(payload=identity.public * 6, tick=tick)
        stack.callback(Driver(engine, transport, player.take).stop)

    async with party(tmp_path) as room, AsyncExitStack() as stack, asyncio.timeout(120):
        await room.start_relay()
        await asyncio.gather(*map(enter, identities))
        while any(player.tick < 5 for player in players):
            await asyncio.sleep(0.05)
    assert_agreed(players)
    assert players[0].ticks[5].record.payloads == tuple(identity.public * 6 for identity in identities)
    links, stored = read_store(tmp_path)
    assert stored[5] == players[0].ticks[5].hash.hex()
    assert sum(len(link) > 3 * DATAGRAM_BYTES for link in links) >= 6
