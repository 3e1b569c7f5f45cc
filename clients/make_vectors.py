"""Writes vectors.json from the Python implementation: python clients/make_vectors.py

The bytes are a contract with games in the field. Add cases; do not change the ones that are there.
"""

import json
from hashlib import sha256
from pathlib import Path

from meshnode.game import Random
from meshnode.inputs import Schema

PATH = Path(__file__).with_name("vectors.json")
SCHEMA = {
    "controls": [
        {"name": "buttons", "type": "flags8", "options": ["w", "a", "s", "d", "jump", "fire"]},
        {"name": "aim", "type": "vec2", "hint": "axis"},
        {"name": "crouch", "type": "bool", "hint": "toggle"},
        {"name": "lean", "type": "int8", "min": -100, "max": 100},
        {"name": "turn", "type": "int16"},
        {"name": "wheel", "type": "int32"},
        {"name": "weapon", "type": "uint8", "min": 2, "max": 7},
        {"name": "target", "type": "uint16"},
        {"name": "frame", "type": "uint32"},
        {"name": "throttle", "type": "f32", "min": -0.1, "max": 0.1},
        {"name": "heading", "type": "f64"},
        {"name": "pad", "type": "flags16", "hint": "momentary"},
        {"name": "keys", "type": "flags32", "options": [f"k{bit}" for bit in range(32)]},
        {"name": "hand", "type": "vec3", "min": -2, "max": 2, "precision": 0.001},
        {"name": "head", "type": "quat"},
        {"name": "zoom", "type": "f32", "min": 0.5, "max": 8, "precision": 0.1},
        {"name": "voice", "type": "bytes", "max_length": 4},
        {"name": "typing", "type": "string", "max_length": 8},
        {"name": "touches", "type": "vec2[]", "max_length": 2},
        {"name": "switches", "type": "bool[]", "max_length": 3},
    ],
    "commands": [
        {"name": "move", "args": [{"name": "unitId", "type": "uint16"}, {"name": "pos", "type": "vec2"}]},
        {"name": "surrender"},
        {
            "name": "group",
            "args": [
                {"name": "units", "type": "uint16[]", "max_length": 3},
                {"name": "slot", "type": "uint8", "min": 1, "max": 9},
                {"name": "stances", "type": "flags8[]", "max_length": 2, "options": ["hold", "guard"]},
                {"name": "label", "type": "string", "max_length": 12},
            ],
        },
        {"name": "upload", "args": [{"name": "data", "type": "bytes", "max_length": 255}]},
    ],
}


def controls(**values):
    return {"controls": values}


def command(name, **args):
    return {"name": name, "args": args}


def group(units=(), slot=1, stances=(), label=""):
    return {"commands": [command("group", units=units, slot=slot, stances=stances, label=label)]}


MOVE = command("move", unitId=42, pos=[100, 200])
INPUTS = [
    {},
    controls(buttons=["w", "jump"], aim=[0.5, 1.0]),
    controls(buttons=[], aim=[0, -0.0], crouch=False, weapon=0, zoom=0, typing="", touches=[]),
    controls(crouch=True, lean=-100, turn=-32768, wheel=-(2**31), target=65535, frame=2**32 - 1),
    controls(lean=127, weapon=1, throttle=5, zoom=0.01),
    controls(lean=-128, weapon=255, throttle=-5, zoom=1e30),
    controls(aim=[-0.0, 0.1], heading=-1e300, pad=0x8001, keys=["k0", "k31"]),
    controls(hand=[0.3, -1.9995, 7], head=[0, 0.6, 0, -0.8], zoom=2.25),
    controls(hand=[0.0004, -0.0005, 0]),
    controls(voice="AP8AAQ==", typing="\ufeffé\0", touches=[[0, 0], [1, 2]], switches=[False, True]),
    {"commands": [MOVE, command("surrender"), MOVE], **controls(buttons=["fire"])},
    group(slot=0),
    group([0, 1, 65535], 10, [["guard"], []], '"🐎\\'),
    {"local": 3, "commands": [MOVE], **controls(turn=1)},
    {"local": 1},
]
REFUSED_INPUTS = [  # "NaN" and "Infinity" stand for those numbers
    controls(aim=["NaN", 0]),
    controls(heading="Infinity"),
    controls(zoom="NaN"),
    controls(voice="AAAAAAA="),
    controls(typing="ééééé"),
    controls(touches=[[1, 1]] * 3),
    group([1, 2, 3, 4]),
    {"local": 4},
]
PAYLOADS = [  # as a stranger might send them
    "0001ff 030180 060109 0904 0000803f",  # out of range
    "040201 00 000101",  # out of order
    "060100 0108 00000080 00000000 1000",  # zeros
    "020107 0f01ff 0d06 ffff0000d007",
    "ff0100 000101 ff0102 1500",
    "000101 ff0101",
]
REFUSED_PAYLOADS = [
    *("00", "0001", "000211", "0000", "00020101", "000101 000102", "1800", "fe00"),
    *("0108 0000c07f00000000", "0a08 000000000000f0ff", "1102 c328", "1103 eda080", "1005 0101010101"),
    *("1204 0000803f", "1409 2a0000000000000000", "150100", "1600", "1604 03000001", "1605 00 01 03 0000"),
    *("ff00", "ff0104", "ff0102 ff0101", "ff0101 ff0101", "000101 ff0100", "1500" * 2049),
]


def random_vector(seed):
    """Each list is drawn in turn from one generator."""
    random = Random(seed)
    bounds = [1, 2, 6, 1000, 2**31 + 1, 2**31 + 1, 2**31 + 1, 2**32 - 1]
    vector = {
        "seed": seed.hex(),
        "next_u32": [random.next_u32() for _ in range(4)],
        "bounds": bounds,
        "below": [random.below(bound) for bound in bounds],
        "random": [random.random() for _ in range(3)],
        "shuffle": list(range(10)),
    }
    random.shuffle(vector["shuffle"])
    return vector


def vectors():
    schema = Schema.parse(SCHEMA)
    return {
        "schema": json.loads(schema.json),
        "inputs": [{"input": given, "payload": schema.encode(**given).hex()} for given in INPUTS],
        "refused_inputs": REFUSED_INPUTS,
        "payloads": [
            {"payload": payload.hex(), "clean": schema.check(payload).hex()}
            for payload in map(bytes.fromhex, PAYLOADS)
        ],
        "refused_payloads": [bytes.fromhex(payload).hex() for payload in REFUSED_PAYLOADS],
        "random": [random_vector(sha256(bytes([number])).digest()) for number in range(3)],
        "chain": json.loads(PATH.read_text())["chain"],  # whole matches, recorded once
    }


def laid_out(value, indent=""):
    """JSON with one case on each line."""
    inner = indent + " "
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + json.dumps(case) for case in value) + f"\n{indent}]"
    if isinstance(value, dict):
        lines = (f"{inner}{json.dumps(name)}: {laid_out(each, inner)}" for name, each in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value)


if __name__ == "__main__":
    PATH.write_text(laid_out(vectors()) + "\n")
