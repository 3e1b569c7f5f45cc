"""The signed chain: a relay's full log, and recordings of the same match."""

import json
from contextlib import closing

import msgspec

from meshnode.relayfallback.chain.audit import export_log
from meshnode.relayfallback.chain.links import encode
from meshnode.relayfallback.chain.store import ChainStore
from meshnode.replay.verdict import verify
from tests.relayfallback.chain.recorded import Recorded
from tests.relayfallback.processes import PATIENT, party, play


async def test_recordings_and_the_relays_log_tell_the_same_match(tmp_path, replay):
    async with party(tmp_path) as made:
        await made.start_relay()
        host = await made.host(2, "--mode", "relay", *PATIENT, "--name", "Ada", "--record", tmp_path / "0")
        guest = await made.join("--name", "Bo", "--record", tmp_path / "1")
        await play([host, guest])
        await host.until(lambda: all(verify(tmp_path / name).ticks for name in "01"), "checkpoints")
        assert [await guest.close(), await host.close()] == [0, 0]
    for seat, node in enumerate([host, guest]):
        verdict = verify(tmp_path / str(seat))
        assert (verdict.complete, verdict.hash) == (True, node.all("tick")[verdict.ticks - 1]["hash"])
        assert [player.name for player in verdict.players] == ["Ada", "Bo"]

    data, log = tmp_path / "relay", tmp_path / "log"
    assert json.loads(replay("log", data).stdout)["session"] == verdict.session
    assert [replay("log", data, verdict.session, log).returncode for _ in range(2)] == [0, 2]
    audited = json.loads(replay("audit", log).stdout)
    assert audited["valid"] and audited["ticks"] >= len(host.all("tick"))


def test_an_audit_names_the_tick_that_is_gone(tmp_path, replay):
    match = Recorded()
    del match.links[match.position(tick=3)]
    with closing(ChainStore(":memory:")) as store:
        log = store.log("match")
        log.begin(msgspec.msgpack.encode(match.charter))
        for position, link in enumerate(match.links):
            log.append(position, encode(link), link.inputs is not None, False)
        export_log(log, tmp_path / "log")
    result = replay("audit", tmp_path / "log")
    assert result.returncode == 1 and "tick 3 was deleted" in json.loads(result.stdout)["reason"]
