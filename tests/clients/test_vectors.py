"""Every client against clients/vectors.json, and against the node on random cases."""

import json
import random
import struct
import sys
from pathlib import Path

import msgspec

from clients import make_vectors
from meshnode.inputs import Schema, rules_for
from meshnode.inputs.traces import STRATEGY_SCHEMA, random_input
from tests.clients.toolchains import VECTORS, cargo, csharp, run, tool, typescript
from tests.inputs.test_codegen import suite


def test_python():
    assert json.loads(json.dumps(make_vectors.vectors())) == VECTORS


def test_typescript():
    assert "# fail 0" in run(tool("node"), "--test-reporter=tap", typescript() / "test/vectors.test.mjs")


def test_rust():
    assert "the_vectors_hold ... ok" in cargo("test", "--lib")


def test_csharp(tmp_path):
    rng = random.Random(1)
    floats = [struct.unpack("f", struct.pack("f", rng.uniform(-9, 9)))[0] for _ in range(2000)]
    values = [
        *floats,
        *(n / 1000 for n in range(2000)),
        2**53,
        1e-300,
        'é🐎"\\\n\0',
        {"a": [[], {}, None, True]},
    ]
    awkward = ["", "two words", 'a "quote"', "ends in \\", '\\"', "$HOME 'x' é"]
    echo = "import json, sys; print(json.dumps({'event': 'echo', 'arguments': sys.argv[1:]}))"
    given = {"random": VECTORS["random"], "json": values, "arguments": ["-c", echo, *awkward]}
    (tmp_path / "given.json").write_bytes(msgspec.json.encode(given))
    printed = run(*csharp(Path(__file__).with_name("Checks.cs")), tmp_path / "given.json", sys.executable)
    drawn, parsed, echoed, ended = map(json.loads, printed.splitlines())
    assert (drawn, parsed) == (VECTORS["random"], values)
    assert (echoed["arguments"], ended["reason"]) == (awkward, "the sidecar has gone")


RULES_IN_NODE = """
import { readFileSync } from "node:fs";
import { hex, unhex } from "./dist/relay/crypto.js";
import { rulesFor } from "./dist/relay/rules.js";
const { schema, payloads } = JSON.parse(readFileSync(0));
const rules = rulesFor(schema), all = payloads.map(unhex).map((payload) => rules.clean(payload));
console.log(JSON.stringify(all.map((clean, place) => {
  const before = all.at(place - 1), held = rules.held(before);
  const both = [rules.gather(before, clean), rules.overlay(held, clean)];
  const results = [clean, held, rules.carried(clean), ...both];
  return [results.map(hex), rules.show(clean).map((shown) => ({ local: 0, ...shown }))];
})));
"""
RANGES = {
    "controls": [
        {"name": f"{low} {step}", "type": "f32", "min": low, "max": high, "precision": step}
        for low, high in [(-0.7, 0.7), (-3.05, -1.15), (1e-3, 255.5), (0, 2)]
        for step in (None, 0.1, 0.35, 1e-7 if high < 9 else 1e2)
    ]
}


def test_the_browser_treats_payloads_as_the_node_does():
    for schema in map(Schema.parse, [VECTORS["schema"], STRATEGY_SCHEMA, RANGES]):
        rules, rng = rules_for(schema.json), random.Random(2)
        whole = [schema.encode(**random_input(schema, rng), local=rng.randrange(2)) for _ in range(100)]
        payloads = suite(schema, 40, payloads=whole)[2]
        given = json.dumps({"schema": schema.json, "payloads": [payload.hex() for payload in payloads]})
        printed = run(tool("node"), "--input-type=module", "-e", RULES_IN_NODE, input=given, cwd=typescript())
        cleaned = [rules.clean(payload) for payload in payloads]
        for place, (results, shown) in enumerate(json.loads(printed, parse_int=float)):
            before, clean = cleaned[place - 1], cleaned[place]
            held = rules.held(before)
            expected = [
                clean,
                held,
                rules.carried(clean),
                rules.gather(before, clean),
                rules.overlay(held, clean),
            ]
            assert results == [payload.hex() for payload in expected]
            assert shown == json.loads(msgspec.json.encode(schema.decode(clean)))
