import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshnode.inputs import MAX_CARRIED_BYTES, MAX_PAYLOAD_BYTES, Input, InputError, Schema, SchemaError
from meshnode.inputs.payload import MAX_CONTROLS_BYTES, MAX_LOCAL_PLAYERS
from meshnode.inputs.traces import random_input
from tests.clients.toolchains import VECTORS

SCHEMA = Schema.parse(VECTORS["schema"])


def one_control(**declaration):
    return Schema.parse({"controls": [{"name": "x", **declaration}]})


def test_a_name_that_only_looks_right_is_told_apart():
    with pytest.raises(InputError, match=r"'\\xe9lan': its accents are encoded differently .* 'e\\u0301lan'"):
        one_control(name="e\u0301lan", type="bool").encode({"\xe9lan": True})


def test_two_buttons_and_an_aim_take_13_bytes():
    payload = SCHEMA.encode({"aim": [0.5, 1.0], "buttons": ["jump", "w"]})
    assert payload == bytes.fromhex("00 01 11  01 08 0000003f 0000803f")
    assert SCHEMA.decode(payload) == [Input(0, {"buttons": ["w", "jump"], "aim": [0.5, 1.0]}, [])]


def test_the_vectors_hold():
    for case in VECTORS["inputs"]:
        assert SCHEMA.encode(**case["input"]).hex() == case["payload"]
    for case in VECTORS["payloads"]:
        assert SCHEMA.check(bytes.fromhex(case["payload"])).hex() == case["clean"]
    for payload in VECTORS["refused_payloads"]:
        with pytest.raises(InputError):
            SCHEMA.check(bytes.fromhex(payload))
    for case in VECTORS["refused_inputs"]:
        with pytest.raises(InputError):
            SCHEMA.encode(
                **json.loads(json.dumps(case).replace('"NaN"', "NaN").replace('"Infinity"', "Infinity"))
            )


@pytest.mark.parametrize(
    ("declaration", "value", "received", "size"),
    [
        ({"type": "uint8"}, 300, 255, 1),
        ({"type": "int16", "min": -5.5}, -9.0, -5, 2),
        ({"type": "f32"}, 1e300, 3.4028234663852886e38, 4),
        ({"type": "f32", "max": 0.1}, 0.1, 0.09999999403953552, 4),
        ({"type": "f32", "min": -1, "max": 1, "precision": 0.1}, 0.31, 0.3, 1),
        ({"type": "f64", "min": -1, "max": 1, "precision": 0.001}, -1e308, -1.0, 2),
        ({"type": "f64", "min": 1, "max": 2, "precision": 1e-5}, 1.00003, 1.00003, 4),
        ({"type": "vec2[]", "max_length": 2, "max": 1}, [[0, 2]], [[0, 1]], 8),
        ({"type": "flags8", "options": ["a", "b"]}, 7, ["a", "b"], 1),
        ({"type": "bytes", "max_length": 2}, "aGk=", b"hi", 2),
    ],
)
def test_a_value_arrives_within_its_range(declaration, value, received, size):
    schema = one_control(**declaration)
    payload = schema.encode({"x": value})
    assert (schema.decode(payload)[0].controls, len(payload)) == ({"x": received}, 2 + size)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"controls": {"jump": True}}, "unknown control 'jump' .known: buttons, aim,"),
        ({"controls": {"buttons": ["x"]}}, "control 'buttons': unknown option 'x'"),
        ({"controls": {"buttons": "w"}}, "expected a list of options"),
        ({"controls": {"aim": [1]}}, "expected a list of 2 numbers"),
        ({"controls": {"heading": math.nan}}, "expected a finite number"),
        ({"controls": {"heading": 10**400}}, "expected a finite number"),
        ({"controls": {"turn": 1.5}}, "expected a whole number"),
        ({"controls": {"crouch": "yes"}}, "expected true or false"),
        ({"controls": {"voice": "not base64"}}, "expected bytes in base64"),
        ({"controls": {"typing": "\ud800"}}, "valid Unicode"),
        ({"controls": []}, "controls must be an object"),
        ({"commands": ["move"]}, "a command is"),
        ({"commands": [{"name": []}]}, "unknown command"),
        ({"commands": [{"name": "move", "args": {"unitId": 1}}]}, "argument 'pos' is missing"),
        ({"commands": [{"name": "surrender", "args": {"now": 1}}]}, "unknown argument 'now'"),
        ({"commands": [{"name": "surrender"}] * 2049}, "one input holds 4096"),
        ({"local": -1}, "local must be from 0 to 3"),
    ],
)
def test_a_wrong_input_is_explained(wrong, message):
    with pytest.raises(InputError, match=message):
        SCHEMA.encode(**wrong)


@settings(deadline=None, max_examples=200)
@given(st.randoms(use_true_random=True), st.lists(st.tuples(st.integers(0), st.integers(0, 255)), max_size=3))
def test_a_damaged_payload_is_refused_or_made_canonical(rng, damage):
    payload = bytearray(SCHEMA.encode(**random_input(SCHEMA, rng)) or b"\0")
    for place, byte in damage:
        payload[place % len(payload)] = byte
    try:
        clean = SCHEMA.check(bytes(payload))
    except InputError:
        assert damage or payload == b"\0"
        return
    assert SCHEMA.check(clean) == clean
    first, *others = SCHEMA.decode(clean)
    assert others or clean.startswith(b"\xff") or SCHEMA.encode(first.controls, first.commands) == clean


def test_no_allowed_input_passes_the_payload_limit():
    assert MAX_LOCAL_PLAYERS * (3 + MAX_CONTROLS_BYTES) + MAX_CARRIED_BYTES <= MAX_PAYLOAD_BYTES


def test_stray_spaces_and_whole_numbers_with_a_point_do_not_change_a_schema():
    clean = Schema.parse({"controls": [{"name": "ids", "type": "uint8[]", "max_length": 4}]})
    typed = Schema.parse('{"controls": [{"name": " ids", "type": "uint8[] ", "max_length": 4.0}]}')
    assert typed.json == clean.json


def test_layout_does_not_change_a_schema(tmp_path):
    typed = (
        '{"commands": [],\r\n\t"controls": [{"max": 1.0, "type": "f32", "name": "x", "description": "a"}]}'
    )
    (tmp_path / "inputs.json").write_bytes(b"\xef\xbb\xbf" + typed.encode())
    schema = Schema.load(tmp_path / "inputs.json")
    assert schema.json == one_control(type="f32", max=1).json == Schema.parse(schema.json).json


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"type": "float"}, "control 'x': unknown type 'float'"),
        ({"type": "bool", "hnit": "toggle"}, r"unknown field `hnit` - at `\$.controls\[0\]`"),
        ({"type": "bool", "hint": "sticky"}, "sticky"),
        ({"type": "string"}, "needs a max_length"),
        ({"type": "uint16[]", "max_length": 128}, "can take 256 bytes"),
        ({"type": "string[]", "max_length": 2}, "cannot hold"),
        ({"type": "flags8", "options": list("abcdefghi")}, "holds 8 options, not 9"),
        ({"type": "flags8", "options": ["a", "a"]}, "option 'a' appears twice"),
        ({"type": "uint8", "max": 256}, "from 0 to 255"),
        ({"type": "f32", "min": 2, "max": 1}, "no f32 lies between"),
        ({"type": "f32", "precision": 0.1}, "needs both min and max"),
        ({"type": "f64", "max": math.inf}, "must be finite"),
    ],
)
def test_a_wrong_declaration_is_explained(declaration, message):
    with pytest.raises(SchemaError, match=message):
        one_control(**declaration)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"controls": [\n  {"name": "x",}]}', "line 2, column"),
        (b'{"controls": [], "controls": []}', "the key 'controls' appears twice"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (json.dumps({"commands": [{"name": f"c{n}"} for n in range(256)]}).encode(), "more than 255"),
    ],
    ids=range(5),
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    (tmp_path / "inputs.json").write_bytes(content)
    with pytest.raises(SchemaError, match=f"inputs.json: .*{message}"):
        Schema.load(tmp_path / "inputs.json")
