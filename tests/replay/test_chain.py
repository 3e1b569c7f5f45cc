"""The signed chain: a relay's full log, and a recording of the same match."""

import json
from contextlib import closing

import msgspec

from meshnode.relayfallback.chain.links import encode
from meshnode.relayfallback.chain.store import ChainStore
from meshnode.replay.recorder import Recorder
from meshnode.replay.verdict import verify
from meshnode.ticks.notices import Started
from meshnode.ticks.stream import Tick
from tests.relayfallback.chain.recorded import Recorded


def test_a_relays_log_is_listed_exported_and_audited(tmp_path, replay):
    match = Recorded()
    gap = match.position(tick=3)
    with closing(ChainStore(tmp_path / "chain.sqlite3")) as store:
        for name, links in {"whole": match.links, "gap": match.links[:gap] + match.links[gap + 1 :]}.items():
            log = store.log(name)
            log.begin(msgspec.msgpack.encode(match.charter))
            for position, link in enumerate(links):
                log.append(position, encode(link), link.inputs is not None, False)
        store.commit()
    assert replay("log", tmp_path).stdout.split() == ["whole", "gap"]
    for name in ("whole", "gap"):
        assert replay("log", tmp_path, name, tmp_path / name).returncode == 0
    assert replay("log", tmp_path, "gap", tmp_path / "whole").returncode == 2

    last = [event for event in match.audit() if isinstance(event, Tick)][-1]
    expected = {"valid": True, "complete": True, "ticks": last.number + 1, "hash": last.hash.hex()}
    assert expected.items() <= json.loads(replay("audit", tmp_path / "whole").stdout).items()
    result = replay("audit", tmp_path / "gap")
    assert result.returncode == 1 and "tick 3 was deleted" in json.loads(result.stdout)["reason"]


def test_a_recording_of_a_chain_has_the_hash_of_its_log(tmp_path):
    match = Recorded()
    recorder, events = Recorder(tmp_path / "r", match.players[0]), match.audit()
    recorder.take([Started(match.charter, 0, match.genesis.terms.seats, "relay", 0), *events])
    recorder.close()
    verdict, hashes = (
        verify(tmp_path / "r"),
        [event.hash.hex() for event in events if isinstance(event, Tick)],
    )
    assert (verdict.valid, verdict.complete, verdict.hash) == (True, True, hashes[verdict.ticks - 1])
