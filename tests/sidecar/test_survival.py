"""Real processes crash, leave and come back. `python -m benchmarks crashes` times the same."""

import asyncio

from meshnode.testing import sidecars


async def plays_on_without(seat, survivors):
    gone = (await survivors[0].first("tick", lambda tick: seat in tick["left"]))["tick"]
    await asyncio.gather(*(node.first("tick", tick=gone + 10) for node in survivors))
    assert all(node.all("tick")[: gone + 10] == survivors[0].all("tick")[: gone + 10] for node in survivors)


async def test_four_players_become_one_who_plays_on():
    async with sidecars(4) as nodes:
        await asyncio.gather(*(node.first("tick", tick=10) for node in nodes))
        await nodes[3].kill()
        await plays_on_without(3, nodes[:3])
        await nodes[2].kill()
        await plays_on_without(2, nodes[:2])
        assert await nodes[1].close() == 0
        await plays_on_without(1, nodes[:1])
        ticks = nodes[0].all("tick")
        assert [tick["tick"] for tick in ticks] == list(range(len(ticks)))
        assert [given["player"] for given in ticks[-1]["inputs"]] == [0]


async def test_a_restarted_player_of_two_comes_back_to_the_same_match():
    async with sidecars(2) as nodes:
        await nodes[1].first("tick", tick=10)
        await nodes[1].kill()
        await nodes[0].first("status", mode="stalled", missing=[1])
        await nodes[1].start()
        nodes[1].send("send", data=b"back")
        back = (await nodes[0].first("message", data="YmFjaw=="))["tick"]
        await asyncio.gather(*(node.first("tick", tick=back) for node in nodes))
        assert nodes[1].all("tick")[: back + 1] == nodes[0].all("tick")[: back + 1]
