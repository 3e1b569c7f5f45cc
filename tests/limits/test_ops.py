"""An op past its limit gets one error that names the limit, and the sidecar goes on."""

import asyncio
from contextlib import asynccontextmanager

from meshnode.testing import sidecars
from tests.limits.capped import MEMORY_BYTES, MESHNODE, needs_caps

pytestmark = needs_caps

MIB = 1 << 20


@asynccontextmanager
async def capped_sidecar(players, **settings):
    async with sidecars(players, start=False, **settings) as (node, *_):
        node.command = MESHNODE
        yield await node.start()


async def refusals(node, count):
    await node.until(lambda: len(node.all("error")) >= count, f"{count} errors")
    errors = node.all("error")
    node.events[:] = [event for event in node.events if event["event"] != "error"]
    assert len(errors) == count, errors
    return [error["message"] for error in errors]


async def test_each_op_is_taken_at_its_limit_and_refused_past_it(tmp_path):
    async with capped_sidecar(1, tick_rate=10, options=["--record", tmp_path / "match"]) as node:
        await node.first("tick")
        for op, fields, field, make, limit, words in [
            ("send", {}, "data", bytes, MIB, "limit of 1 MiB"),
            ("input", {}, "payload", bytes, 4096, "limit is 4096"),
            ("draw", {}, "id", "d".__mul__, 256, "<= 256"),
            ("checksum", {"tick": 0}, "value", "c".__mul__, 256, "<= 256"),
            ("snapshot", {"tick": 0}, "data", bytes, 4 * MIB, "limit"),
            ("input_delay", {}, "ticks", int, 120, "<= 120"),
            ("score", {}, "value", "s".__mul__, 4094, "4096 bytes"),
        ]:
            node.send(op, **fields, **{field: make(limit)})
            node.send(op, **fields, **{field: make(limit + 1)})
            assert words in (await refusals(node, 1))[0], op
        node.send("input", tick=10**9)
        assert "3 s" in (await refusals(node, 1))[0]
        assert len((await node.first("message"))["data"]) > MIB
        assert await node.close() == 0 and not node.all("error")


async def test_a_line_longer_than_the_memory_is_skipped():
    async with capped_sidecar(1, tick_rate=0) as node:
        for _ in range(MEMORY_BYTES // (4 * MIB) + 1):
            node.write(b"x" * 4 * MIB)
            while node.pipe(0).get_write_buffer_size():
                await asyncio.sleep(0.001)
        node.write(b"\n")
        node.send("send", data=b"hi")
        await node.first("message")
        assert await refusals(node, 1) == ["the line is over the limit of 8 MiB"]


async def test_what_waits_for_a_start_that_never_comes_is_bounded():
    async with capped_sidecar(2) as node:
        await node.first("status")
        node.write(b'{"op":"input","payload":"AAER"}\n' * 4097 + b'{"op":"ready"}\n' * 65_537)
        inputs, requests = await refusals(node, 2)
        assert "4096 inputs" in inputs and "65536 requests" in requests
