"""Games that stop reading, flood, die, or are not on a pipe at all."""

import asyncio
import base64
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from meshnode.testing import sidecars

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or terminals")


def command(node):
    return [*node.command, *node.arguments]


async def test_a_game_that_stops_reading_stalls_nobody_and_loses_nothing():
    count = 60
    async with sidecars(2, drop_timeout_ms=60_000) as (sender, sleeper):
        await sleeper.first("tick")
        sleeper.pipe(1).pause_reading()
        for number in range(count):
            sender.send("send", data=bytes([number]) * 200_000)
        last = (await sender.first("message", index=count - 1))["tick"] + 30
        await sender.first("tick", tick=last)
        sleeper.pipe(1).resume_reading()
        await sleeper.first("tick", tick=last)
        assert sleeper.all("message") == sender.all("message")
        assert sleeper.all("tick")[:last] == sender.all("tick")[:last]


async def test_a_flood_before_the_start_waits_in_the_pipe_and_is_all_delivered():
    async with sidecars(2, start=False, tick_rate=0, drop_timeout_ms=60_000) as (early, late):
        await early.start()
        await early.first("status")
        for number in range(20_000):
            early.send("send", data=number.to_bytes(128))
        await asyncio.sleep(0.5)
        assert early.pipe(0).get_write_buffer_size() > 1 << 20
        await late.start()
        await late.first("message", index=19_999)
        assert [int.from_bytes(base64.b64decode(each["data"])) for each in late.all("message")] == list(
            range(20_000)
        )


async def test_a_game_that_goes_without_reading_does_not_keep_its_sidecar():
    async with sidecars(1, start=False) as (node,):
        with subprocess.Popen(command(node), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write(b'{"op":"send","data":"%b"}\n' % base64.b64encode(bytes(500_000)))
            process.stdin.close()
            assert process.wait(60) == 0


async def test_a_closed_output_makes_the_node_leave():
    async with sidecars(2, drop_timeout_ms=60_000) as nodes:
        await nodes[1].first("tick")
        nodes[1].pipe(1).close()
        assert await nodes[1].wait() == 0
        await nodes[0].first("tick", left=[1])


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
async def test_a_signal_is_a_clean_leave(name):
    async with sidecars(1) as (node,):
        await node.first("tick")
        os.kill(node.pid, getattr(signal, name))
        assert (await node.wait(), node.events[-1]["event"], node.log) == (0, "ended", b"")


async def test_files_serve_as_input_and_output(tmp_path):
    (tmp_path / "in").write_bytes(b'{"op":"send","data":"aGk="}\r\n{"op":"send","data":"eW8="}')
    async with sidecars(1, start=False) as (node,):
        with (tmp_path / "in").open() as given, (tmp_path / "out").open("w") as out:
            subprocess.run(command(node), stdin=given, stdout=out, check=True, timeout=60)
    events = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert [event["data"] for event in events if event["event"] == "message"] == ["aGk=", "eW8="]
    assert events[-1]["event"] == "ended"


@posix_only
async def test_a_terminal_serves_too_and_stays_blocking():
    keyboard, terminal = os.openpty()
    async with sidecars(1, start=False, tick_rate=0) as (node,):
        with subprocess.Popen(command(node), stdin=terminal, stdout=terminal) as process:
            os.write(keyboard, b'{"op":"send","data":"aGk="}\n\x04')
            assert process.wait(60) == 0
    assert os.get_blocking(terminal)
    shown = b""
    while b'"event":"ended"' not in shown:
        shown += os.read(keyboard, 1 << 16)
    assert b'"event":"message"' in shown
    os.close(keyboard)
    os.close(terminal)


async def test_a_session_on_loopback_listens_only_there():
    async with sidecars(1) as nodes:
        await nodes[0].first("started")
        sockets = psutil.Process(nodes[0].pid).net_connections()
        assert [tuple(each.laddr) for each in sockets] == [("127.0.0.1", nodes.files.ports[0])]
