import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest
from aiohttp.test_utils import TestClient, TestServer

from meshnode.game import Game
from meshnode.replay import ReplayError, film, store, workers
from meshnode.replay.recording import Recording
from meshnode.replay.scores import Claim
from meshnode.replay.service import Service
from meshnode.replay.store import Store
from meshnode.replay.upload import upload
from meshnode.replay.verdict import verify
from meshnode.replay.workers import Limits, Workers
from meshnode.ticks.records import MessagesRecord, pack_messages
from tests.replay.matches import TALLY, TALLY_PATH, tally_match


@asynccontextmanager
async def service(game=TALLY_PATH, upload_bytes=1 << 20, unpacked_bytes=1 << 20, seconds=120):
    with closing(Store(":memory:", "tally")) as database:
        running = Workers(str(game), Limits(upload_bytes, unpacked_bytes, seconds))
        app = Service(database, running, Game.load(game), is_public=True).app()
        async with TestClient(TestServer(app)) as client:
            yield client


async def post(client, data, **query):
    response = await client.post("/replays", data=data, params=query)
    return response.status, await response.json()


async def get(client, path):
    return await (await client.get(path)).json()


async def test_an_upload_gets_a_link_and_outlasts_the_service(tmp_path, start_service, replay):
    script = tally_match().leave()
    path, url = script.record(tmp_path / "r", claim=script.score()), start_service(TALLY_PATH)
    link = replay("upload", path, url).stdout.strip()
    assert link == await upload(url + "/", path)
    with pytest.raises(ReplayError, match="refused it: the claimed score is 1, but"):
        await upload(url, path, Claim(1))
    with pytest.raises(ReplayError, match=r"not a score service \(HTTP 404\)"):
        await upload(url + "/elsewhere", path)

    async with aiohttp.ClientSession(start_service(TALLY_PATH)) as restarted:
        (entry,) = (await get(restarted, "/scores"))["scores"]
        assert (f"{url}/replays/{entry['id']}", entry["score"]) == (link, script.score())
        assert await (await restarted.get(f"/replays/{entry['id']}/file")).read() == path.read_bytes()


async def test_what_is_refused_is_not_stored(tmp_path):
    script = tally_match().leave()
    data = script.record(tmp_path / "r").read_bytes()
    async with service() as client:
        status, answer = await post(client, data, score=script.score() + 1)
        assert (status, answer["score"], "id" in answer) == (422, script.score(), False)
        assert (await post(client, data[:-1]))[0] == 422
        assert (await post(client, data, score="lots"))[0] == 400
        assert (await post(client, data, score=1, tick="x"))[0] == 400
        assert (await get(client, "/scores"))["scores"] == []
        for path in ("", "/verdict", "/file", "/film", "/film/0"):
            assert (await client.get(f"/replays/1' OR '1{path}")).status == 404


async def test_sizes_are_limited(tmp_path):
    async def chunks():
        for _ in range(3):
            yield bytes(10_000)

    script = tally_match(ticks=1)
    script.append(MessagesRecord(0, 0, pack_messages([bytes(1 << 20)])))
    async with service(upload_bytes=20_000, unpacked_bytes=100_000) as client:
        for data in (bytes(20_001), chunks()):
            status, answer = await post(client, data)
            assert (status, answer["reason"]) == (413, "an upload is limited to 20,000 bytes")
        status, answer = await post(client, script.leave().record(tmp_path / "r").read_bytes())
        assert (status, answer["reason"]) == (422, "it unpacks to more than the limit of 100,000 bytes")


async def test_a_game_that_hangs_is_stopped_and_the_queue_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WAITING", 0)
    (game := tmp_path / "hang.py").write_text("import time\ninit = int\nstep = lambda *_: time.sleep(600)")
    running = Workers(str(game), Limits(0, 1 << 20, seconds=1))
    data = tally_match().leave().record(tmp_path / "r").read_bytes()
    *slow, extra = await asyncio.gather(
        *(running.verify(data, None) for _ in range(3)), return_exceptions=True
    )
    assert all(isinstance(each, ReplayError) for each in slow) and isinstance(extra, workers.Busy)


async def test_a_game_that_prints_or_exits_harms_only_its_own_job(tmp_path):
    (game := tmp_path / "rude.py").write_text(
        "import os\ninit = int\nstep = lambda n, tick: print(n) or (os._exit(3) if tick.number > 5 else n)"
    )
    short, long = (tally_match(ticks=n).leave().record(tmp_path / str(n)).read_bytes() for n in (3, 9))
    async with service(game) as client:
        assert "ended with status 3" in (await post(client, long))[1]["reason"]
        assert (await post(client, short))[0] == 201


async def test_the_film_has_a_frame_for_the_start_and_each_tick(tmp_path):
    script = tally_match(ticks=130).leave()
    async with service() as client:
        _, answer = await post(client, script.record(tmp_path / "r").read_bytes())
        about, first, second = await asyncio.gather(
            *(get(client, f"/{answer['url']}/film{reel}") for reel in ("", "/0", "/1"))
        )
        assert (await client.get(f"/{answer['url']}/film/2")).status == 404
    assert [frame["shapes"][0]["color"] for frame in first + second] == [f"#{n:06x}" for n in range(131)]
    assert (about["frames"], second[-1]["score"]) == (131, script.score())


def test_a_long_film_skips_ticks_but_shows_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(film, "MAX_FRAMES", 40)
    with tally_match(ticks=100).leave().record(tmp_path / "r").open("rb") as file:
        shot = film.shoot(Recording(file), TALLY)
    assert (shot.stride, shot.frames) == (3, 35)


def add(database, script, path):
    return database.add(script.record(path).read_bytes(), verify(path, TALLY))


def test_the_list_ranks_complete_recordings_and_has_each_match_once(tmp_path):
    with closing(Store(tmp_path / "db", "tally")) as database:
        cut = add(database, tally_match(ticks=300, seed=1), tmp_path / "cut")
        low = add(database, tally_match(ticks=10, seed=2).leave(), tmp_path / "low")
        add(database, tally_match(ticks=50).leave(), tmp_path / "early")
        high = add(database, tally_match(ticks=100).leave(), tmp_path / "whole")
        add(database, tally_match(ticks=70).leave(), tmp_path / "earlier")
        assert [entry["id"] for entry in database.scores()] == [high, low]
        assert database.verdict(cut)["complete"] is False


def test_a_full_database_refuses_and_keeps_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_DATABASE_BYTES", 100_000)
    with closing(Store(tmp_path / "db", "tally")) as database:
        add(database, tally_match().leave(), tmp_path / "r")
        with pytest.raises(sqlite3.Error, match="full"):
            database.add(bytes(200_000), verify(tmp_path / "r", TALLY))
        assert len(database.scores()) == 1


def test_a_file_that_is_not_this_games_database_is_left_alone(tmp_path):
    Store(tmp_path / "ants", "ants").close()
    (tmp_path / "text").write_text("some notes " * 100)
    with closing(sqlite3.connect(tmp_path / "foreign")) as foreign:
        foreign.execute("CREATE TABLE mine (a)")
    for name, cause in [
        ("ants", "scores of ants"),
        ("text", "not a database"),
        ("foreign", "another program"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ReplayError, match=cause):
            Store(tmp_path / name, "tally")
        assert (tmp_path / name).read_bytes() == before
