"""Any payload under any schema is cleaned to one that is canonical, in range, and safe to combine."""

import json
from random import Random

import msgspec

from meshnode.inputs import MAX_PAYLOAD_BYTES, Schema, SchemaError, SchemaRules
from meshnode.inputs.fields import TYPES
from meshnode.inputs.traces import STRATEGY_SCHEMA, random_input

FIELDS = [
    *({"type": name} for name in TYPES if name not in ("bytes", "string")),
    *({"type": name, "max_length": 4} for name in ("bytes", "string", "int16[]", "vec2[]", "bool[]")),
    {"type": "uint8", "min": 1, "max": 7},
    {"type": "f32", "min": 0.1, "max": 0.7},
    {"type": "vec2", "min": -1, "max": 1, "precision": 0.01},
    {"type": "f64", "min": 5, "max": 900, "precision": 0.5},
    {"type": "flags16", "options": ["a", "b", "c"]},
]


def some_schema(dice):
    def fields():
        return [{"name": f"f{index}", **dice.pick(FIELDS)} for index in range(dice.below(5))]

    made = {"controls": fields(), "commands": [{"name": "go", "args": fields()}]}
    text = json.dumps(STRATEGY_SCHEMA if dice.one_in(4) else made)
    return Schema.parse(dice.bend_json(text).decode(errors="replace") if dice.one_in(3) else text)


def assert_clean(schema, rules, payload):
    assert len(payload) <= MAX_PAYLOAD_BYTES and rules.clean(payload) == payload
    for given in schema.decode(payload):
        as_a_game_reads_it = msgspec.json.decode(msgspec.json.encode(given))
        assert schema.decode(schema.encode(**as_a_game_reads_it))[-1] == given


def tlv(dice):
    try:
        schema = some_schema(dice)
    except SchemaError:
        return
    assert Schema.parse(schema.json).json == schema.json
    rules, earlier = SchemaRules(schema), b""
    for _ in range(4):
        payload = schema.encode(
            **random_input(schema, Random(dice.below(256))), local=dice.pick([0, 0, 1, 3])
        )
        for _ in range(dice.below(3)):
            payload = dice.bend_bytes(payload)
        later = rules.clean(payload)
        combined = rules.gather(earlier, later), rules.merge(rules.carried(earlier), later)
        for each in (later, rules.held(later), rules.overlay(rules.held(earlier), later), *combined):
            assert_clean(schema, rules, each or b"")
        earlier = later
