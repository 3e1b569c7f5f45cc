import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

import meshnode
from meshnode.replay.verdict import verify
from meshnode.sidecar.connect import Batch
from meshnode.testing.folder import write_session
from meshnode.ticks.notices import Clock
from meshnode.ticks.records import MessagesRecord, pack_messages
from meshnode.ticks.stream import Messages


@asynccontextmanager
async def connected(folder, players, **settings):
    files = write_session(folder, players, drop_timeout_ms=60_000, **settings)
    async with asyncio.timeout(60), AsyncExitStack() as stack:
        joining = (
            stack.enter_async_context(meshnode.connect(str(files.session), key=key)) for key in files.keys
        )
        yield await asyncio.gather(*joining)


async def read(session, count):
    messages = []
    async for batch in session.batches():
        assert len(batch) == len(list(batch))
        messages += batch
        if len(messages) >= count:
            return messages


async def test_floods_far_past_the_window_arrive_once_and_in_one_order(tmp_path):
    bodies = [number.to_bytes(128) for number in range(15_000)]
    async with connected(tmp_path, 3, tick_rate=0) as sessions:
        await asyncio.gather(*(session.send_many(iter(bodies)) for session in sessions))
        first, *others = await asyncio.gather(*(read(session, 3 * len(bodies)) for session in sessions))
    assert all(other == first for other in others)
    assert [message.index for message in first] == list(range(len(first)))
    for sender in range(3):
        assert [message.data for message in first if message.sender == sender] == bodies


async def test_ticks_draws_messages_and_notices_are_read_side_by_side(tmp_path):
    schema = '{"controls":[{"name":"jump","type":"bool"}]}'
    async with connected(tmp_path, 2, schema=schema, late="wait") as (first, second):
        assert (first.you, second.you, first.id, first.tick_rate) == (0, 1, second.id, 60)
        first.input(controls={"jump": True})
        first.draw("loot")
        await first.send(bytearray(b"one"))
        await first.send(b"two")
        async for tick in second.ticks():
            if tick.inputs[0].controls["jump"]:
                break
        assert await anext(first.draws()) == await anext(second.draws())
        assert [(await anext(second.messages())).data for _ in range(2)] == [b"one", b"two"]
        async for notice in first.notices():
            if isinstance(notice, Clock):
                break


async def test_a_refused_batch_sends_nothing_and_the_end_ends_the_iterators(tmp_path):
    async with connected(tmp_path, 1, tick_rate=0) as (session,):
        with pytest.raises(ValueError, match="1 MiB"):
            await session.send_many([b"lost", bytes((1 << 20) + 1)])
        with pytest.raises(TypeError):
            await session.send("text")
        await session.send(b"last")
        assert await session.leave() == session.ended
        assert [message.data async for message in session.messages()] == [b"last"]
        with pytest.raises(meshnode.SessionEnded):
            await session.send(b"too late")


async def test_giving_up_on_the_start_frees_the_port(tmp_path):
    files = write_session(tmp_path, 2)
    for _ in range(2):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1), meshnode.connect(files.session, key=files.keys[0]):
                pytest.fail("started without the other player")


def test_a_batch_gives_by_place_what_it_gives_in_turn():
    runs = [
        Messages(7, 3, 1, MessagesRecord(0, 10, pack_messages([b"one", b"", b"three"]))),
        Messages(10, 1, 2, MessagesRecord(1, 20, pack_messages([b"four"]))),
    ]
    batch = Batch(runs)
    assert [batch[place] for place in range(-4, 4)] == 2 * list(batch)
    with pytest.raises(IndexError):
        batch[4]


async def test_a_recording_holds_the_claimed_score(tmp_path):
    files, path = write_session(tmp_path, 1), tmp_path / "solo.replay"
    async with meshnode.connect(files.session, key=files.keys[0], record=path) as session:
        await anext(session.ticks())
        session.claim_score({"laps": 3}, tick=0)
    verdict = verify(path)
    assert verdict.valid and verdict.complete and verdict.claimed == {"laps": 3}
