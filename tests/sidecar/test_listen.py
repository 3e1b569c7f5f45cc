"""`--listen`, with real sidecars and sockets."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from meshnode.sidecar.listen import MAX_STRANGERS
from meshnode.testing import sidecars

TIMEOUT_S = 60
FINAL = ("tick", "message", "draw")


class Tcp:
    async def open(self, announced, first_line):
        self.events = []
        self.reader, self.writer = await asyncio.open_connection(
            "127.0.0.1", announced["port"], limit=1 << 22
        )
        self.writer.write(first_line)
        return self

    async def attach(self, announced, **fields):
        line = json.dumps({"op": "attach", "token": announced["token"], **fields})
        return await self.open(announced, line.encode() + b"\n")

    async def send(self, op, **fields):
        self.writer.write(json.dumps({"op": op, **fields}).encode() + b"\n")

    async def read(self):
        return await self.reader.readline()

    async def close(self):
        self.writer.close()

    async def until(self, kind, **fields):
        async with asyncio.timeout(TIMEOUT_S):
            while True:
                self.events.append(event := json.loads(await self.read()))
                if {"event": kind, **fields}.items() <= event.items():
                    return event

    def final(self):
        return [event for event in self.events if event["event"] in FINAL]


class WebSocket(Tcp):
    async def attach(self, announced, from_tick=0):
        self.events, self.session = [], aiohttp.ClientSession()
        self.socket = await self.session.ws_connect(f"{announced['url']}&from_tick={from_tick}")
        return self

    async def send(self, op, **fields):
        await self.socket.send_json({"op": op, **fields})

    async def read(self):
        return await self.socket.receive_str()

    async def close(self):
        await self.session.close()


@asynccontextmanager
async def listening(attach_wait_s=600):
    async with sidecars(1, options=["--listen", "--attach-wait", attach_wait_s], tick_rate=120) as (node,):
        announced = await node.first("listening")
        assert node.events[0] is announced
        yield node, announced


@pytest.mark.parametrize("wire", [Tcp, WebSocket])
async def test_a_reloaded_game_loses_no_tick(wire):
    async with listening() as (node, announced):
        before = await wire().attach(announced)
        await before.send("send", data="aGk=")
        await before.send("input", payload="AQ==")
        await before.send("no such op")
        last = (await before.until("message"))["tick"] + 20
        await before.until("tick", tick=last)
        await before.close()

        after = await wire().attach(announced)
        await after.until("started")
        await after.until("tick", tick=last + 20)
        assert after.final()[: len(before.final())] == before.final()
        assert [each["tick"] for each in after.final() if each["event"] == "tick"] == list(range(last + 21))
        assert "error" not in [event["event"] for event in after.events]

        resumed = await wire().attach(announced, from_tick=last + 1)  # takes the place of `after`
        await resumed.until("tick", tick=last + 20)
        assert resumed.final() == after.final()[len(before.final()) :]
        await resumed.send("leave")
        assert (await resumed.until("ended"))["reason"] == "left"
        await asyncio.gather(after.close(), resumed.close())
        assert (await node.wait(), node.events) == (0, [announced])
        assert b"Traceback" not in node.log


async def test_rollback_starts_over_after_a_reload():
    async with listening() as (_, announced):
        for _ in range(2):
            game = await Tcp().attach(announced)
            await game.send("rollback")
            await game.until("tick", tick=5)
            await game.send("advance")
            requests = (await game.until("frame"))["requests"]
            assert [each["tick"] for each in requests if each["do"] == "advance"][:6] == list(range(6))
            await game.close()


async def test_nothing_gets_in_without_the_token():
    async with listening() as (_, announced):
        game = await Tcp().attach(announced)
        await game.until("started")
        attach = json.dumps({"op": "attach", "token": announced["token"]}).encode()
        for first_line in [
            b'{"op":"leave"}\n',
            b'{"op":"attach","token":""}\n{"op":"leave"}\n',
            b'{"op":"attach","token":"%b"}\n' % announced["token"][:-1].encode(),
            b"POST / HTTP/1.1\r\n\r\n" + attach + b'\n{"op":"leave"}\n',  # a page's fetch()
            b"\xff" * 5000,
        ]:
            stranger = await Tcp().open(announced, first_line)
            assert "token" in (await stranger.until("error"))["message"]
            assert len(stranger.events) == 1 and await stranger.read() == b""
        async with aiohttp.ClientSession() as session:
            for query in ("", "?token=0123", "?token=é"):
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await session.ws_connect(f"ws://127.0.0.1:{announced['port']}/{query}")
        await game.send("send", data="aGk=")
        await game.until("message", data="aGk=")


async def test_idle_strangers_do_not_keep_the_game_out():
    async with listening() as (_, announced):
        strangers = [await Tcp().open(announced, b"") for _ in range(MAX_STRANGERS + 8)]
        await (await Tcp().attach(announced)).until("started")
        assert await strangers[0].read() == b""


async def test_a_game_that_stops_reading_loses_nothing():
    async with listening() as (_, announced):
        game = await Tcp().attach(announced)
        for _ in range(16):
            await game.send("send", data="A" * (1 << 20))
        await game.send("leave")
        await asyncio.wait_for(game.writer.drain(), TIMEOUT_S)
        await game.until("ended")
        assert [each["index"] for each in game.final() if each["event"] == "message"] == list(range(16))


async def test_the_sidecar_exits_when_its_game_is_gone():
    async with listening(attach_wait_s=0.2) as (node, announced):
        game = await Tcp().attach(announced)
        await game.until("tick")
        node.pipe(0).close()  # the launcher may go
        await game.until("tick", tick=60)
        game.writer.transport.abort()
        assert await node.wait() == 0
        with pytest.raises(ConnectionError):
            await Tcp().attach(announced)


async def test_the_sidecar_exits_when_its_launcher_is_gone_and_no_game_comes():
    async with listening(attach_wait_s=0.2) as (node, _):
        assert await node.close() == 0
