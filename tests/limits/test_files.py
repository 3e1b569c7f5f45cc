"""A file or option past its limit is refused in one sentence that names the limit."""

import json
import zlib

import pytest

from meshnode.inputs.traces import STRATEGY_SCHEMA
from meshnode.replay.container import PREAMBLE, Kind, frame_bytes
from meshnode.replay.sections import DEFLATE
from meshnode.trust.identity import Identity
from tests.limits.capped import MESHNODE, needs_caps, run

pytestmark = needs_caps

ENDLESS = None


def people(section, count):
    entry = '[[{}]]\nkey = "{}"\naddress = "127.0.0.1:{}"\n'
    return "".join(entry.format(section, Identity().public.hex(), 1 + each) for each in range(count))


def controls(count, name="c", **declared):
    return json.dumps({"controls": [{"name": f"{name}{each}", **declared} for each in range(count)]})


SESSION = "run given --key absent.key"
SCHEMA = "codegen given --lang rust"
TRACE = "demo --trace given --schema schema.json"
OPTIONS = [f"an-option-with-a-long-name-{each}" for each in range(32)]
CASES = {
    "session file": (SESSION, ENDLESS, "limit of 1 MiB"),
    "players": (SESSION, people("players", 65), "1 to 64"),
    "spectators": (SESSION, people("players", 1) + people("spectators", 65), "limit is 64"),
    "tick rate": (SESSION, "tick_rate = 241", "1 to 240"),
    "input delay": (SESSION, "input_delay = 121", "0 to 120"),
    "window": (SESSION, "window_kib = 4097", "16 to 4096"),
    "schema file": (SCHEMA, ENDLESS, "limit of 1 MiB"),
    "schema": (SCHEMA, controls(50, type="flags32", options=OPTIONS), "limit is 32768"),
    "controls": (SCHEMA, controls(256, type="bool"), "more than 255"),
    "name": (SCHEMA, controls(1, "n" * 64, type="bool"), "<= 64"),
    "one control": (SCHEMA, controls(1, type="quat[]", max_length=10**12), "limit is 255"),
    "all controls": (SCHEMA, controls(4, type="bytes", max_length=255), "limit is 1000"),
    "trace file": (TRACE, ENDLESS, "limit of 128 MiB"),
    "trace inputs": (TRACE, '{"tick": 1000000000000, "player": 0}', "10000000 inputs"),
    "trace players": (TRACE, '{"tick": 0, "player": 64}', "64 players"),
    "graph file": ("order given", ENDLESS, "limit of 32 MiB"),
    "graph members": (
        "order given",
        json.dumps({"members": [*map(str, range(65))], "events": []}),
        "1 to 64",
    ),
    "nesting": ("order given", "[" * 500_000, "nested too deeply"),
}


@pytest.mark.parametrize("limit", CASES)
def test_a_file_past_a_limit_is_refused(tmp_path, limit):
    command, text, words = CASES[limit]
    (tmp_path / "schema.json").write_text(json.dumps(STRATEGY_SCHEMA))
    if text is ENDLESS:
        (tmp_path / "given").symlink_to("/dev/zero")
    else:
        (tmp_path / "given").write_text(text)
    result = run(*MESHNODE, *command.split(), cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith("meshnode: given") and words in result.stderr


def test_a_recording_that_unpacks_to_gigabytes_is_refused(tmp_path):
    packer = zlib.compressobj(wbits=-15)
    mebibyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / "bomb").write_bytes(PREAMBLE + frame_bytes(Kind.HEADER, bytes([DEFLATE]) + mebibyte * 4096))
    result = run(*MESHNODE, "replay", "verify", tmp_path / "bomb")
    assert result.returncode == 1 and "limit of 1,048,576 bytes" in json.loads(result.stdout)["reason"]
