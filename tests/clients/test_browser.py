"""A page in Chromium, a real relay and a native player."""

import asyncio
import json
import re
import threading
from contextlib import AsyncExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from playwright.async_api import expect

from meshnode.inputs import Schema
from meshnode.inputs.traces import strategy_trace
from meshnode.testing import SidecarProcess, sidecars
from tests.clients.chromium import new_page
from tests.clients.toolchains import CLIENTS, MESHNODE, run, typescript

LINKS_FRAME = 10
FINAL = ("tick", "message", "draw", "roster")
OPEN = """async ([verb, ...args]) => {
    const client = await (await import("../dist/meshnode.browser.js"))[verb](...args);
    const events = [];
    Object.assign(window, { client, events });
    (async () => { for await (const event of client) events.push(event); })();
}"""


class Game:
    """A client in the page, with the verbs of a SidecarProcess."""

    def __init__(self, page):
        self.page = page

    async def open(self, *call):
        await self.page.evaluate(OPEN, call)

    async def send(self, op, **fields):
        await self.page.evaluate("(op) => client.send(op)", {"op": op, **fields})

    async def first(self, kind, **fields):
        fits = (
            "(event) => event.event == 'ended' || Object.keys(want).every((key) => event[key] === want[key])"
        )
        wanted = {"event": kind, **fields}
        found = await self.page.wait_for_function(f"(want) => events.find({fits})", arg=wanted, polling=20)
        event = await found.json_value()
        assert event["event"] == kind, event
        return event

    async def events(self, *kinds):
        events = json.loads(await self.page.evaluate("JSON.stringify(events)"))
        return [event for event in events if event["event"] in kinds]

    async def agrees_with(self, native):
        mine, theirs = (
            await self.events(*FINAL),
            [event for event in native.events if event["event"] in FINAL],
        )
        shared = min(len(mine), len(theirs))
        assert shared and mine[:shared] == theirs[:shared]
        assert not await self.events("error") and not native.all("error")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
async def page():
    handler = partial(QuietHandler, directory=typescript())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        async with new_page() as page:
            await page.goto(f"http://127.0.0.1:{server.server_port}/examples/race.html")
            yield page
        server.shutdown()


@pytest.fixture
async def launch():
    async with AsyncExitStack() as stack:

        async def start(*arguments):
            process = await SidecarProcess(*arguments).start()
            stack.push_async_callback(process.kill)
            return process

        yield start


async def start_relay(launch, folder, address="127.0.0.1:0"):
    relay = await launch("relay", "--listen", address, "--data", folder / "relay")
    await relay.until(lambda: relay.events, "the relay's URL")
    return relay, relay.events[0]["url"]


async def host(launch, url, schema, *options):
    settings = ["--tick-rate", 20, "--drop-timeout-ms", 60_000, "--schema", schema]
    native = await launch("host", "--players", 2, "--relay", url, *settings, *options)
    return native, (await native.first("lobby"))["code"]


async def test_the_example_joins_by_code_survives_a_reload_and_rejects_a_tampered_tick(
    page, launch, tmp_path
):
    _, url = await start_relay(launch, tmp_path)
    native, code = await host(launch, url, CLIENTS / "race.schema.json")
    tampered = []

    def pass_on(socket, message):
        frame = msgspec.msgpack.decode(message) if isinstance(message, bytes) else [None]
        if tampered == ["next"] and frame[0] == LINKS_FRAME and (inputs := frame[1][0][1]) and inputs[0]:
            inputs[0], tampered[0] = b"", frame[1][0][0]  # as if the native player had been late
            message = msgspec.msgpack.encode(frame)
        socket.send(message)

    await page.route_web_socket(
        url, lambda socket: socket.connect_to_server().on_message(partial(pass_on, socket))
    )
    await page.get_by_label("Relay").fill(url)
    await page.get_by_label("Code").fill(code)
    await page.get_by_role("button", name="Join").click()
    await expect(page.get_by_role("status")).to_have_text("You are player 1")
    assert (await native.first("started"))["mode"] == "relay"

    await page.locator("#push").hover()
    await page.mouse.down()
    pushed = await native.first("tick", lambda tick: tick["inputs"][1]["controls"])
    await page.reload()
    await expect(page.get_by_role("status")).to_have_text("You are player 1")
    await expect(page.locator("pre")).to_contain_text(re.compile("player 1: [1-9]"))
    await native.first(
        "tick",
        lambda tick: (
            tick["tick"] > pushed["tick"]
            and tick["inputs"][1] == {"player": 1, "status": "repeated", "controls": {}, "commands": []}
        ),
    )

    tampered.append("next")
    await expect(page.get_by_role("status")).to_contain_text("Ended")
    assert (
        f"the relay's chain is false: tick {tampered[0]} was changed"
        in await page.get_by_role("status").inner_text()
    )


async def test_a_page_and_a_native_player_agree_through_a_relay_restart(page, launch, tmp_path):
    trace, game = strategy_trace(ticks=60, seed=4, players=1), Game(page)
    (tmp_path / "inputs.json").write_text(trace.schema.json)
    relay, url = await start_relay(launch, tmp_path)
    native, code = await host(launch, url, tmp_path / "inputs.json", "--record", tmp_path / "match.replay")
    await game.open("join", code, {"relay": url, "schema": trace.schema.json})
    await game.send("send", data="aGk=")  # before the start
    await game.first("tick", tick=0)
    native.send("input", controls={"zoom": 9}, local=1)
    native.send("draw", id="theirs")
    await game.send("draw", id="ours")
    native.send("checksum", tick=0, value="a")
    await game.send("checksum", tick=0, value="b")
    assert (await game.first("desync"))["players"] == [0, 1]

    for number, given in enumerate(trace.inputs[0]):
        await game.send("input", **given)
        if number == 30:
            await relay.kill()
            await game.send("send", data="YWdhaW4=")
            await start_relay(launch, tmp_path, url.split("/")[2])
    sent = [command for given in trace.inputs[0] for command in given["commands"]]

    def received():
        return [command for tick in native.all("tick") for command in tick["inputs"][-1]["commands"]]

    await native.until(lambda: len(received()) >= len(sent) > 50, "every command")
    for kind, fields in [("draw", {"id": "ours"}), ("draw", {"id": "theirs"}), ("message", {"index": 1})]:
        await game.first(kind, **fields)
    await game.first("tick", tick=max(65, native.all("tick")[-1]["tick"]))  # past the first new span of seeds
    await game.send("leave")
    assert (await game.first("ended"))["reason"] == "left"
    await native.first("tick", left=[1])
    await game.agrees_with(native)
    assert received() == sent

    assert await native.close() == 0
    verdict = json.loads(
        await asyncio.to_thread(run, *MESHNODE, "replay", "verify", tmp_path / "match.replay")
    )
    assert verdict["valid"] and verdict["ticks"] > 65  # which takes the page's signatures


async def test_a_page_hosts_a_match_of_messages(page, launch, tmp_path):
    game, (_, url) = Game(page), await start_relay(launch, tmp_path)
    await game.open("host", {"relay": url, "players": 2, "settings": {"tick_rate": 0}})
    native = await launch("join", (await game.first("lobby"))["code"], "--relay", url)
    await game.send("send", data="A" * (1 << 20))
    native.send("send", data="")
    await game.send("draw", id="first turn")
    await native.first("draw")
    await game.first("message", index=1)
    await game.first("draw")
    await game.agrees_with(native)
    await game.send("input", payload="AA==")
    assert "no ticks" in (await game.first("error"))["message"]


async def test_a_page_is_told_why_it_cannot_join(page, launch, tmp_path):
    game, (_, url) = Game(page), await start_relay(launch, tmp_path)
    _, code = await host(launch, url, CLIENTS / "race.schema.json")
    await game.open("join", code, {"relay": url, "schema": Schema.parse("{}").json})
    assert "schema" in (await game.first("ended"))["reason"]


async def test_a_page_attaches_to_a_sidecar_only_with_the_token(page):
    async with sidecars(1, options=["--listen"]) as (node,):
        game, url = Game(page), (await node.first("listening"))["url"]
        with pytest.raises(Exception, match="the token is wrong"):
            await game.open("attach", url[:-1])
        await game.open("attach", url)
        await game.first("tick", tick=10)
        await page.reload()
        await game.open("attach", url, 11)
        assert (await game.first("tick"))["tick"] == 11
        await game.send("leave")
        assert (await game.first("ended"))["reason"] == "left"
        assert await node.wait() == 0
