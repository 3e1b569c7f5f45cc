import pytest

from meshnode.inputs import Input, InputError, Schema
from meshnode.inputs.traces import read_trace, strategy_trace
from tests.clients.toolchains import ROOT

RECORDINGS = ROOT.parent / "shared/data/traces"


def test_the_strategy_trace_has_bursts_and_survives_a_file_and_the_codec(tmp_path):
    trace = strategy_trace(ticks=120, seed=3)
    assert trace.inputs == strategy_trace(ticks=120, seed=3).inputs != strategy_trace(ticks=120).inputs
    assert max(len(given["commands"]) for player in trace.inputs for given in player) >= 20
    trace.write(tmp_path / "trace.jsonl")
    assert read_trace(tmp_path / "trace.jsonl", trace.schema) == trace
    for given, payload in zip(trace.inputs[0], trace.payloads(0), strict=True):
        assert trace.schema.decode(payload) == [Input(0, **given)]


@pytest.mark.skipif(not RECORDINGS.exists(), reason="the recordings are not beside this checkout")
def test_a_recording_is_read():
    schema = Schema.load(RECORDINGS / "doom_deathmatch_4p.schema.json")
    trace = read_trace(RECORDINGS / "doom_deathmatch_4p.jsonl", schema)
    assert (trace.players, round(trace.ticks / 35)) == (4, 149)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"tick": 0, "player": 0}', "line 3: a second input"),
        ('{"tick": 1}', "line 3: player and tick"),
        ('{"tick": 1, "player": 0, "jump": 1}', "line 3: unknown control 'jump'"),
        ('{"tick": 1, "pla', "line 3: column 13: not JSON"),
        ('{"tick": 1,}', "trailing comma"),
        ('{"tick": 1} // late', "JSON has no comments"),
        ('{"tick":\u00a01}', "line 3: column 9: not JSON: Expecting value; retype the no-break space"),
        ('{"tick": 1000000000000, "player": 0}', "the limits are"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, line, message):
    (tmp_path / "trace.jsonl").write_text('{"tick": 0, "player": 0}\n\n' + line)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path / "trace.jsonl", Schema.parse("{}"))
