"""Real processes behind real Linux NATs."""

import os
import time
from pathlib import Path

import pytest

from tests.relayfallback.namespaces import RELAY_HOST, Internet, inside, obstacle
from tests.relayfallback.processes import PATIENT, SLOW, party, paths, play, refusal


@pytest.fixture
def internet():
    if reason := obstacle():
        pytest.skip(reason)
    with Internet() as made:
        yield made


@pytest.fixture
async def room(tmp_path, internet):
    async with party(tmp_path) as made:
        yield made


def seconds_denied_a_core(room):
    pids = [os.getpid(), *(process.pid for process in room.processes)]
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) for pid in pids) / 1e9


async def start(room, internet, kinds):
    """A match behind these routers. It must start within 3 s of the last join, not counting others' load."""
    await room.start_relay(listen=f"{RELAY_HOST}:7400", kind=inside(internet.core))
    room.homes = [internet.add_home(kind) for kind in kinds]
    nodes = [await room.host(len(kinds), *SLOW, *PATIENT, kind=inside(room.homes[0]))]
    for home in room.homes[1:]:
        nodes.append(await room.join(kind=inside(home)))
        await nodes[-1].first("lobby")
    since = time.perf_counter() - seconds_denied_a_core(room)
    modes = {(await node.first("started"))["mode"] for node in nodes}
    assert time.perf_counter() - seconds_denied_a_core(room) - since < 3
    await play(nodes)
    return nodes, *modes


async def test_two_cones_punch_and_play_on_without_the_relay(room, internet):
    nodes, mode = await start(room, internet, ["cone", "cone"])
    assert mode == "mesh"
    await paths(nodes[0], {1: "punched"})
    await room.relay.kill()
    await play(nodes, ticks=15)
    await paths(nodes[1], {0: "punched"})


async def test_a_punched_path_that_dies_gives_way_to_the_relay(room, internet):
    nodes, _ = await start(room, internet, ["cone", "cone"])
    await paths(nodes[0], {1: "punched"})
    internet.filter(room.homes[0], f"insert rule ip home forward oifname wan ip daddr != {RELAY_HOST} drop")
    await paths(nodes[0], {1: "relay"})
    await play(nodes)
    internet.filter(room.homes[0], "flush chain ip home forward")
    await paths(nodes[0], {1: "punched"})


async def test_three_cones_and_one_symmetric_stay_a_mesh(room, internet):
    nodes, mode = await start(room, internet, ["cone", "cone", "cone", "symmetric"])
    assert mode == "mesh"
    await paths(nodes[0], {1: "punched", 2: "punched", 3: "relay"})
    await paths(nodes[3], {0: "relay", 1: "relay", 2: "relay"})


@pytest.mark.parametrize("kinds", [("symmetric", "symmetric"), ("cone", "no-udp")], ids="-".join)
async def test_two_who_cannot_punch_use_the_signed_chain(room, internet, kinds):
    nodes, mode = await start(room, internet, kinds)
    assert mode == "relay"
    await paths(nodes[1], {0: "relay"})


async def test_the_doctor_tells_the_routers_apart(room, internet):
    await room.start_relay(listen=f"{RELAY_HOST}:7400", kind=inside(internet.core))
    expected = {
        "cone": ("cone", "punched"),
        "symmetric": ("symmetric", "relay"),
        "no-udp": ("unknown", "relay"),
    }
    doctors = {
        kind: await room.launch("doctor", "--relay", room.url, "--json", kind=inside(internet.add_home(kind)))
        for kind in expected
    }
    for kind, doctor in doctors.items():
        assert await doctor.wait() == 0
        (found,) = doctor.events
        assert (found["nat"], found["expected_path"]) == expected[kind]
        assert (found["udp_rtt_ms"] is None) == (kind == "no-udp")
        assert found["websocket_rtt_ms"] is not None


async def test_a_code_is_found_on_a_lan_with_no_relay(room, internet):
    await room.host(2, kind=inside(internet.add_public()))  # another lobby, which must not be picked
    host = await room.host(2, *SLOW, *PATIENT, kind=inside(internet.add_public()))
    guest = await room.join(kind=inside(internet.add_public()))
    hidden = await room.join("--bind", "127.0.0.1:0", kind=inside(internet.add_public()))
    await play([host, guest])
    await paths(guest, {0: "direct"})
    assert "found no lobby" in await refusal(hidden)  # it asks only on the interface that it was given
