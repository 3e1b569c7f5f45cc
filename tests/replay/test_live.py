"""Recordings of real sidecar processes."""

import json

import meshnode
from meshnode.replay.verdict import verify
from meshnode.testing import sidecars
from meshnode.testing.folder import write_session
from tests.replay.matches import TALLY, TALLY_PATH

# No timeout may fire just because the machine is busy.
PATIENT = {"schema": TALLY.schema_json, "drop_timeout_ms": 600_000, "stall_timeout_ms": 600_000}
FINAL = ("tick", "message", "draw")


async def start(node, path, *options):
    node.arguments += ["--record", str(path), *options]
    return await node.start()


def assert_is_what_it_was_given(node, path):
    """Not always up to its last tick: on a busy machine, a leaver may give up waiting for signatures."""
    verdict = verify(path, TALLY)
    assert (verdict.valid, verdict.complete) == (True, True), verdict
    assert verdict.hash == node.all("tick")[verdict.ticks - 1]["hash"]
    return verdict


async def test_founders_a_joiner_and_a_spectator_each_record_the_whole_match(tmp_path, replay):
    paths = [tmp_path / str(index) for index in range(4)]
    async with sidecars(2, late_players=1, spectators=1, start=False, **PATIENT) as nodes:
        first, second, joiner, spectator = nodes
        await start(first, paths[0], "--name", "Ada")
        await start(second, paths[1])
        first.send("input", controls={"push": 7})
        first.send("send", data="aGk=")
        second.send("draw", id="loot")
        await first.first("draw")
        await first.first("message")
        for node in (first, second):  # a joiner that did not record would start from this
            await node.first("tick", tick=10)
            node.send("snapshot", tick=10, data="c3RhdGU=")
        await first.first("tick", tick=70)
        await start(spectator, paths[3], "--spectate")
        await start(joiner, paths[2])
        joined = await joiner.first("tick", joined=[2])
        await spectator.first("tick", tick=joined["tick"])
        await first.until(lambda: min(verify(path).ticks for path in paths) > joined["tick"], "checkpoints")
        for node in (spectator, first, second, joiner):
            assert await node.close() == 0
    verdicts = [assert_is_what_it_was_given(node, path) for node, path in zip(nodes, paths, strict=True)]
    assert [verdict.recorded_by for verdict in verdicts] == [0, 1, 2, None]
    assert verdicts[0].players[0].name == "Ada"
    exported = [json.loads(line) for line in replay("export", paths[0]).stdout.splitlines()]
    finals = exported[1:-1]
    assert finals == [event for event in first.events if event["event"] in FINAL][: len(finals)]
    assert {event["event"] for event in finals} == set(FINAL)


async def test_a_killed_node_and_the_one_that_it_strands_both_keep_a_recording(tmp_path):
    async with sidecars(2, start=False, **PATIENT) as (killed, stranded):
        await start(killed, tmp_path / "killed")
        await start(stranded, tmp_path / "stranded")
        await killed.first("tick")
        await killed.until(
            lambda: all(verify(tmp_path / name).ticks for name in ("killed", "stranded")), "a checkpoint"
        )
        await killed.kill()
        await stranded.close()
    for name, is_complete in (("killed", False), ("stranded", True)):
        verdict = verify(tmp_path / name)
        assert (verdict.valid, verdict.complete, verdict.vouched_by) == (True, is_complete, [0, 1])


async def test_a_single_player_uploads_its_claim(tmp_path, start_service):
    url = start_service(TALLY_PATH)
    for name, is_honest in (("honest", True), ("boast", False)):
        async with sidecars(1, start=False, **PATIENT) as (node,):
            await start(node, tmp_path / name, "--upload", url)
            tick = await node.first("tick", tick=0)
            score = meshnode.game.Random(bytes.fromhex(tick["seed"])).randrange(3)
            node.send("score", value=score + (not is_honest), tick=0)
            node.pipe(0).close()
            answer = await node.first("uploaded" if is_honest else "error")
        assert answer["url"].startswith(url) if is_honest else "claimed score" in answer["message"]


async def test_the_python_client_records(tmp_path):
    files = write_session(tmp_path, 1, tick_rate=0)
    async with meshnode.connect(files.session, key=files.keys[0], record=tmp_path / "r") as session:
        await session.send(b"one")
    verdict = verify(tmp_path / "r")
    assert (verdict.valid, verdict.complete, verdict.vouched_by) == (True, True, [0])
