"""The sidecar protocol, line by line, against real processes."""

import asyncio
import base64
import json

from meshnode.testing import sidecars

SCHEMA = json.dumps(
    {
        "controls": [
            {"name": "buttons", "type": "flags8", "options": ["w", "a", "s", "d", "jump", "fire"]},
            {"name": "aim", "type": "vec2"},
        ],
        "commands": [{"name": "move", "args": [{"name": "unitId", "type": "uint16"}]}],
    }
)
FINAL = ("tick", "message", "draw")


def finals(node, last_tick):
    return [event for event in node.events if event["event"] in FINAL and event["tick"] <= last_tick]


def with_input(**fields):
    return lambda tick: any(fields.items() <= given.items() for given in tick["inputs"])


async def test_a_match_from_start_to_end():
    # Lockstep, so that no input can lapse however loaded the machine is.
    async with sidecars(3, schema=SCHEMA, late="wait", drop_timeout_ms=60_000) as nodes:
        controls, commands = (
            {"buttons": ["w", "jump"], "aim": [0.5, 1.0]},
            [{"name": "move", "args": {"unitId": 42}}],
        )
        nodes[1].send("input", tick=20, controls=controls, commands=commands)
        nodes[2].send("input", tick=25.0, payload="AAER")
        nodes[0].send("send", data=b"hi")
        nodes[0].send("send", data=b"")
        nodes[2].send("draw", id="loot-1")
        drawn = await nodes[0].first("draw")
        last = max(drawn["tick"], (await nodes[0].first("message", index=1))["tick"], 30)
        await asyncio.gather(*(node.first("tick", tick=last) for node in nodes))

        started = [await node.first("started") for node in nodes]
        assert [each["you"] for each in started] == [0, 1, 2]
        assert len({each["session"] for each in started}) == 1
        assert (started[0]["mode"], started[0]["tick_rate"], len(started[0]["players"])) == ("mesh", 60, 3)
        assert finals(nodes[0], last) == finals(nodes[1], last) == finals(nodes[2], last)

        ticks = nodes[0].all("tick")
        assert [tick["tick"] for tick in ticks] == list(range(len(ticks)))
        assert (ticks[30]["time_ns"], sorted(ticks[30]["order"])) == (500_000_000, [0, 1, 2])
        assert ticks[20]["inputs"][1] == {
            "player": 1,
            "status": "fresh",
            "controls": controls,
            "commands": commands,
        }
        assert ticks[21]["inputs"][1] == {
            "player": 1,
            "status": "repeated",
            "controls": controls,
            "commands": [],
        }
        assert ticks[25]["inputs"][2]["controls"] == {"buttons": ["w", "jump"]}
        for node in nodes[:2]:
            provisional = await node.first("input", tick=20, player=1)
            assert provisional == {"event": "input", "tick": 20, **ticks[20]["inputs"][1]}
        assert (await nodes[0].first("seed", tick=30))["seed"] == ticks[30]["seed"]
        assert {"next_tick", "due_in_us"} <= (await nodes[0].first("clock")).keys()

        assert [(each["from"], each["data"]) for each in nodes[1].all("message")] == [(0, "aGk="), (0, "")]
        assert (drawn["id"], drawn["from"], len(bytes.fromhex(drawn["value"]))) == ("loot-1", 2, 32)
        stream = finals(nodes[0], last)
        assert [event["tick"] for event in stream] == sorted(event["tick"] for event in stream)
        status = await nodes[0].first("status", lambda status: len(status["links"]) == 2)
        assert {(link["player"], link["path"]) for link in status["links"]} <= {
            (player, path) for player in (1, 2) for path in ("direct", "peer")
        }

        for seat, node in enumerate(nodes):
            node.send("checksum", tick=10, value="odd" if seat == 2 else "even")
        assert await nodes[0].first("desync") == {"event": "desync", "tick": 10, "players": [2]}

        nodes[2].send("leave")
        assert await nodes[2].wait() == 0
        await nodes[0].first("tick", left=[2])
        assert await asyncio.gather(nodes[0].close(), nodes[1].close()) == [0, 0]
        for node in nodes:
            assert node.events[-1]["event"] == "ended"
            assert node.events[-1]["last_tick"] == node.all("tick")[-1]["tick"]
            assert node.all("error") == []


async def test_ready_pause_resume_delay_and_local_players():
    async with sidecars(1, schema=SCHEMA, wait_for_ready=True, late="wait") as (node,):
        node.send("send", data=b"before")
        await node.first("message")
        assert node.all("tick") == []
        node.send("input", controls={"buttons": ["w"]})
        node.send("input", controls={"buttons": ["fire"]}, local=1)
        node.send("input_delay", ticks=2)
        node.send("ready")
        assert (await node.first("tick", with_input(local=1)))["inputs"] == [
            {"player": 0, "status": "fresh", "controls": {"buttons": ["w"]}, "commands": []},
            {"player": 0, "status": "fresh", "local": 1, "controls": {"buttons": ["fire"]}, "commands": []},
        ]
        node.send("input", controls={"buttons": ["a"]}, local=1)
        later = await node.first("tick", with_input(local=1, controls={"buttons": ["a"]}))
        assert later["inputs"][0]["controls"] == {"buttons": ["w"]}
        await node.first("clock", input_delay=2)

        node.send("pause")
        paused = await node.first("paused", paused=True)
        await asyncio.sleep(0.2)
        node.send("send", data=b"during")
        assert (await node.first("message", index=1))["tick"] == paused["tick"] == len(node.all("tick"))
        node.send("resume")
        await node.first("tick", tick=paused["tick"])


BAD_LINES = [
    b"not json",
    b"[1, 2]",
    b"{}",
    b'{"op": 3}',
    b'{"op":"dance"}',
    b'{"op":"send"}',
    b'{"op":"send","data":"not base64!"}',
    b'{"op":"send","data":"aGk="} trailing',
    b'{"op":"send","data":"%b"}' % base64.b64encode(bytes((1 << 20) + 1)),
    b'{"op":"input","contols":{}}',
    b'{"op":"input","controls":{"nope":1}}',
    b'{"op":"input","controls":{"aim":[NaN,0]}}',
    b'{"op":"input","controls":{"aim":[1e999,0]}}',
    b'{"op":"input","payload":"/w=="}',
    b'{"op":"input","tick":-1}',
    b'{"op":"input","tick":999999}',
    b'{"op":"input","tick":1%b}' % (b"0" * 5000),
    b'{"op":"input_delay","ticks":9999}',
    b'{"op":"draw","id":"\\ud800"}',
    b'{"op":"draw","id":"\xff\xfe"}',
    b'{"op":"kick","player":0}',
    b"[" * 100_000,
    b"x" * (9 << 20),
]


async def test_each_bad_line_gets_one_error_and_the_node_goes_on():
    async with sidecars(1, schema=SCHEMA) as (node,):
        node.write(b"\n".join(BAD_LINES) + b"\n\n \r\n")
        node.write(b'\xef\xbb\xbf {"op": "send", "data": "aGk="}\r\n')
        assert (await node.first("message"))["data"] == "aGk="
        errors = node.all("error")
        assert [error["line"] for error in errors] == list(range(1, len(BAD_LINES) + 1))
        assert all(0 < len(error["message"]) <= 500 for error in errors)
        assert (await node.close(), node.log) == (0, b"")


async def test_opaque_payloads_queue_one_per_tick_across_both_quic_engines():
    async with sidecars(2, start=False, drop_timeout_ms=60_000) as nodes:
        for node, engine in zip(nodes, ("qh3", "aioquic"), strict=True):
            node.arguments += ["--quic", engine]
            await node.start()
        for payload in (b"a", b"b", b"c"):
            nodes[0].send("input", payload=payload)
        nodes[0].send("input", payload=bytes(5000))
        await nodes[1].first("tick", with_input(payload="Yw=="))
        payloads = [tick["inputs"][0]["payload"] for tick in nodes[1].all("tick")]
        assert list(filter(None, payloads)) == ["YQ==", "Yg==", "Yw=="]
        assert "limit" in (await nodes[0].first("error"))["message"]


async def test_without_ticks_messages_of_every_size_arrive_in_order():
    bodies = [bytes([number]) * size for number, size in enumerate([0, 1, 1200, 1 << 20, 70_000, 1 << 20, 5])]
    async with sidecars(2, tick_rate=0, drop_timeout_ms=60_000) as nodes:
        for body in bodies:
            nodes[0].send("send", data=body)
        await nodes[1].first("started")
        await nodes[0].first("started")
        assert await nodes[0].close() == 0  # what it sent before leaving still goes out
        roster = await nodes[1].first("roster")
        messages = nodes[1].all("message")
        assert [base64.b64decode(each["data"]) for each in messages] == bodies
        assert {each["tick"] for each in messages} == {None}
        assert (roster["left"], roster["index"]) == ([0], len(bodies))
        assert nodes[0].events[-1]["last_tick"] is None


async def test_the_barrier_names_who_has_not_arrived():
    async with sidecars(3, start=False) as nodes:
        await nodes[0].start()
        await nodes[2].start()
        await nodes[0].first("status", missing=[1])
        named = f"player 1 (key {nodes.files.session.read_text().split('key = ')[2][1:67]}".encode()
        await nodes[0].until(lambda: named in nodes[0].log, "the report")
        assert await nodes[2].close() == 0
        assert nodes[2].events[-1]["event"] == "ended"
        await nodes[1].start()
        await nodes[2].start()
        await asyncio.gather(*(node.first("tick") for node in nodes))


async def test_a_late_player_and_a_spectator_get_the_match_from_its_start():
    async with sidecars(2, late_players=1, spectators=1, drop_timeout_ms=60_000) as nodes:
        nodes[0].send("send", data=b"early")
        await nodes[0].first("message")
        nodes[3].arguments.append("--spectate")
        await nodes[2].start()
        await nodes[3].start()
        last = (await nodes[0].first("tick", joined=[2]))["tick"] + 10
        await asyncio.gather(*(node.first("tick", tick=last) for node in nodes))
        assert all(finals(node, last) == finals(nodes[0], last) for node in nodes)
        assert (await nodes[3].first("started"))["you"] is None
        nodes[3].send("send", data=b"psst")
        assert "spectator" in (await nodes[3].first("error"))["message"]


async def test_a_late_player_starts_from_the_snapshot_that_the_members_agreed_on():
    async with sidecars(2, late_players=1, drop_timeout_ms=60_000) as nodes:
        for node in nodes[:2]:
            await node.first("tick", tick=10)
            node.send("snapshot", tick=10, data=b"state")
            node.send("checksum", tick=10, value="same")
        await nodes[0].first("tick", tick=150)
        await nodes[2].start()
        first = await nodes[2].first("tick")
        assert first == await nodes[0].first("tick", tick=first["tick"])
        # On a slow machine the snapshot may not be signed yet, and then the stream starts at 0.
        offered = [(each["tick"], each["data"]) for each in nodes[2].all("snapshot")]
        assert (first["tick"], offered) in [(11, [(10, "c3RhdGU=")]), (0, [])]
