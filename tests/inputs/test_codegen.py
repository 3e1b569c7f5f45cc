import json
import random
import subprocess
import sys

import pytest

from meshnode.inputs import InputError, Schema
from meshnode.inputs.codegen import generate
from meshnode.inputs.traces import random_input
from tests.clients.toolchains import VECTORS
from tests.inputs.programs import PROGRAMS

AWKWARD_NAMES = [
    *(
        "class",
        "self",
        "Self",
        "type",
        "fn",
        "None",
        "int",
        "list",
        "list of",
        "dataclasses",
        "match",
        "name",
    ),
    *("__proto__", "constructor", "toString", "Equals", "Controls", "command", "field", "value", "args"),
    *("move left", "move-left", "moveLeft", "move_left_2", "2nd", "_", "прыжок", "跳", "é", "🐎"),
    *('"); exit(1); ("', "*/ x /*", "a\nb\u2028c\\", "'''\"\"\"", "${1}{0}`", "\\u000a", "\0\u202e"),
]
AWKWARD_SCHEMA = {
    "controls": [
        *({"name": name, "type": "int8"} for name in AWKWARD_NAMES),
        {"name": "some", "type": "flags32", "options": ["some flags", *AWKWARD_NAMES[:20]]},
        {"name": "others", "type": "flags32[]", "options": AWKWARD_NAMES[20:], "max_length": 2},
    ],
    "commands": [
        {"name": name, "args": [{"name": arg, "type": "bool"} for arg in (name, f"{name} command")]}
        for name in AWKWARD_NAMES
    ],
}


def suite(schema, count, inputs=(), payloads=()):
    """Adds random inputs, and their payloads with one byte changed or the end cut off."""
    rng = random.Random(1)
    inputs = [*inputs, *(random_input(schema, rng) for _ in range(count))]
    payloads = [b"", b"\0\0", *payloads]
    for _ in range(10 * count):
        payload = bytearray(schema.encode(**random_input(schema, rng), local=rng.randrange(2)) or b"\0")
        payload[rng.randrange(len(payload))] = rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])
        payloads.append(bytes(payload[: -1 if rng.random() < 0.1 else None]))
    return schema, inputs, payloads


def expected_lines(schema, inputs, payloads):
    for given in inputs:
        yield "refused" if given in VECTORS["refused_inputs"] else schema.encode(**given).hex()
    for payload in payloads:
        try:
            found = schema.decode(schema.check(payload))
        except InputError:
            yield "refused"
        else:
            yield ",".join(schema.encode(each.controls, each.commands, each.local).hex() for each in found)


@pytest.mark.parametrize("language", PROGRAMS)
def test_generated_code_gives_the_bytes_of_the_node(language, tmp_path):
    inputs = [case["input"] for case in VECTORS["inputs"]] + VECTORS["refused_inputs"]
    payloads = [case["payload"] for case in VECTORS["inputs"] + VECTORS["payloads"]] + VECTORS[
        "refused_payloads"
    ]
    suites = [
        suite(Schema.parse(VECTORS["schema"]), 40, inputs, map(bytes.fromhex, payloads)),
        suite(Schema.parse(AWKWARD_SCHEMA), 10),
        suite(Schema.parse("{}"), 1),
    ]
    printed = PROGRAMS[language].run(tmp_path, suites).splitlines()
    assert printed == [line for each in suites for line in expected_lines(*each)]


@pytest.mark.parametrize("language", PROGRAMS)
def test_generated_code_is_printable_ascii(language):
    source = generate(Schema.parse(AWKWARD_SCHEMA), language)
    assert source.isascii() and source.replace("\n", "").isprintable()


def codegen(path):
    command = [sys.executable, "-m", "meshnode", "codegen", path, "--lang", "rust"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_command_prints_the_source(tmp_path):
    (tmp_path / "inputs.json").write_text(json.dumps(VECTORS["schema"]))
    assert codegen(tmp_path / "inputs.json").stdout == generate(Schema.parse(VECTORS["schema"]), "rust")


def test_the_command_names_the_file_and_the_fault(tmp_path):
    (tmp_path / "inputs.json").write_text('{"controls": [{"name": "aim", "type": "vec5"}]}')
    done = codegen(tmp_path / "inputs.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "inputs.json: control 'aim': unknown type 'vec5'" in done.stderr
