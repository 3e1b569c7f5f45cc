"""`relay`, `host`, `join` and `doctor` as real processes on loopback."""

import asyncio
import os
import signal
import sys

import pytest

from meshnode.relayfallback.url import RelayUrl
from meshnode.session.keyfile import create_key
from meshnode.testing.processes import SidecarProcess
from tests.relayfallback.processes import PATIENT, SLOW, party, paths, play, refusal


@pytest.fixture
async def room(tmp_path):
    async with party(tmp_path) as made:
        yield made


class Printer(SidecarProcess):
    """A command that prints text."""

    def pipe_data_received(self, fd, data):
        super().pipe_data_received(2, data)


@pytest.mark.parametrize(
    ("option", "mode", "path"), [("auto", "mesh", "direct"), ("relay", "relay", "relay")]
)
async def test_a_code_gives_a_match_that_others_join_late_and_watch(room, option, mode, path):
    await room.start_relay()
    host = await room.host(2, "--mode", option, "--name", "Ada", "--meta", "team=red", *SLOW, *PATIENT)
    host.send("send", data="ZWFybHk=")
    room.code = room.code.lower().replace("-", " ")
    guest = await room.join("--name", "Bo", "--quic", "aioquic")
    started = await guest.first("started")
    assert (started["mode"], started["you"], started["tick_rate"]) == (mode, 1, 10)
    people = guest.all("lobby")[0]["players"]
    assert [(each["name"], each["meta"]) for each in people] == [("Ada", {"team": "red"}), ("Bo", {})]
    assert (await guest.first("message"))["data"] == "ZWFybHk="
    await host.first("message")
    await paths(host, {1: path})

    late, watcher = await room.join(), await room.join("--spectate")
    await host.first("tick", joined=[2])
    assert (await watcher.first("started"))["you"] is None
    await late.first("message")
    await watcher.first("message")
    await play([host, guest, late, watcher])

    host.send("lock")
    await host.first("lobby", locked=True)
    assert "locked" in await refusal(await room.join())
    assert await host.close() == 0
    await guest.first("tick", left=[0])
    assert await asyncio.gather(guest.close(), late.close(), watcher.close()) == [0, 0, 0]


async def test_a_joiner_that_records_gets_the_whole_match_and_one_that_does_not_a_snapshot(room):
    await room.start_relay()
    host = await room.host(1, *SLOW, *PATIENT)
    await host.first("tick", tick=10)
    host.send("snapshot", tick=10, data="c3RhdGU=")
    await host.first("tick", tick=host.all("tick")[-1]["tick"] + 30)  # by then a checkpoint names it
    plain = await room.join("--spectate")
    assert (await plain.first("tick"))["tick"] == 11  # before the other joiner can serve it the whole match
    recording = await room.join("--record", room.folder / "replay")
    assert (await recording.first("tick"))["tick"] == 0


async def test_the_host_runs_its_lobby(room):
    await room.start_relay()
    host = await room.host(4, "--build", "v2", *SLOW, *PATIENT)
    guest, stale = await room.join("--build", "v2"), await room.join("--build", "v1")
    assert "another game build" in await refusal(stale)
    await guest.first("lobby")
    pest = await room.join("--build", "v2")
    await pest.first("lobby")
    guest.send("say", data="aGVsbG8=")
    assert (await host.first("lobby_message"))["from"] == 1
    guest.send("kick", player=0)
    assert "only the host" in (await guest.first("error"))["message"]
    host.send("kick", player=2)
    assert "kicked" in await refusal(pest)
    host.send("start")
    assert len((await guest.first("started"))["players"]) == 2
    await play([host, guest])


@pytest.mark.parametrize("mode", ["mesh", "relay"])
async def test_one_of_two_is_killed_and_comes_back(room, mode):
    await room.start_relay()
    create_key(key := room.folder / "guest.key")
    host = await room.host(2, "--mode", mode, *SLOW)
    guest = await room.join("--key", key)
    await guest.first("tick", tick=5)
    await guest.kill()
    left = await host.first("tick", left=[1])
    await host.first("tick", tick=left["tick"] + 3)
    await guest.start()
    await host.first("tick", lambda tick: tick["tick"] > left["tick"], joined=[1])
    await play([host, guest])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
async def test_a_relay_stops_cleanly_and_keeps_its_key_and_lobbies(room):
    relay = await room.start_relay()
    host = await room.host(2, *SLOW, *PATIENT)
    assert await room.get("/health") == (200, '{"status": "ok"}')
    assert 'meshnode_relay_sessions{state="lobby"} 1\n' in (await room.get("/metrics"))[1]
    second = await room.launch("relay", "--listen", "127.0.0.1:0", "--data", room.folder / "relay")
    assert "another relay is using it" in await refusal(second)
    third = await room.launch(
        "relay", "--listen", RelayUrl.parse(room.url).place, "--data", room.folder / "b"
    )
    assert (await refusal(third)).endswith("Address already in use\n")
    assert not any(file.stat().st_mode & 0o077 for file in (room.folder / "relay").iterdir())
    os.kill(relay.pid, signal.SIGTERM)
    assert (await relay.wait(), relay.log) == (0, b"")
    await relay.start()
    await relay.until(lambda: relay.events, "the URL")
    assert relay.events == [{"url": room.url}]
    await play([host, await room.join()])


@pytest.mark.parametrize("mode", ["auto", "relay"])
async def test_a_session_file_may_name_a_relay_in_place_of_addresses(room, mode):
    await room.start_relay()
    keys = [room.folder / f"{index}.key" for index in range(2)]
    players = "".join(f'[[players]]\nkey = "{create_key(key).public.hex()}"\n' for key in keys)
    file = room.folder / "session.toml"
    settings = f'relay = "{room.url}"\nmode = "{mode}"\ntick_rate = 10\ndrop_timeout_ms = 30000\n'
    file.write_text(settings + players)
    second = await room.launch("run", file, "--key", keys[1])
    await second.first("status", missing=[0])
    first = await room.launch("run", file, "--key", keys[0])
    assert (await second.first("started", you=1))["mode"] == mode.replace("auto", "mesh")
    await play([first, second])


async def test_players_join_by_address_with_no_relay(room):
    host = await room.host(3, "--bind", "127.0.0.1:0", *SLOW, *PATIENT)
    (address,) = host.all("lobby")[0]["addresses"]
    guests = [await room.join("--address", address) for _ in range(2)]
    stranger = await room.launch("join", "222-222-222", "--address", address)
    assert "no lobby has the code 222-222-222" in await refusal(stranger)
    await play([host, *guests])
    await paths(host, {1: "direct", 2: "direct"})
    assert await host.close() == 0
    await play(guests)


async def test_the_doctor_reports_in_plain_words(room):
    await room.start_relay()
    doctor = await room.launch("doctor", "--relay", room.url, kind=Printer)
    assert await doctor.wait() == 0
    report = " ".join(doctor.log.decode().split())
    assert all(part in report for part in ("UDP: works", "WebSocket: works", "NAT: none", "Expect: direct"))


async def test_codes_lead_to_their_own_relay(room):
    await room.start_relay("--code-prefix", "h")
    host = await room.host(2)
    assert room.code.startswith("H-")
    other = RelayUrl.parse(room.url)._replace(port=1, prefix="X")
    guest = await room.launch("join", room.code, "--relay", other, "--relay", room.url)
    assert (await guest.first("lobby"))["host"] == host.all("lobby")[0]["players"][0]["key"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("host --players 2 --mode relay", "needs --relay"),
        ("host --players 2 --relay ws://127.0.0.1:1", "the relay's key"),
        (
            "host --players 2 --relay ws://127.0.0.1:1/KEY --relay ws://127.0.0.1:2/KEY",
            "its own --code-prefix",
        ),
        ("join H7M-R4X-QWO", "it has 'O'"),
        ("relay --listen 127.0.0.1:0 --data DIR --limit rooms=1", "'rooms' is not a limit"),
        ("relay --listen 127.0.0.1:0 --data DIR --tls-cert DIR/none.pem", "none.pem: cannot load"),
    ],
)
async def test_bad_arguments_are_named(room, arguments, cause):
    words = [word.replace("DIR", str(room.folder)).replace("KEY", "02" * 33) for word in arguments.split()]
    assert cause in await refusal(await room.launch(*words))
