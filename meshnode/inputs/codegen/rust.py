from collections.abc import Iterator

from meshnode.inputs.codegen.model import (
    Member,
    Model,
    indent,
    range_and_steps,
    snake,
    upper,
    value_type,
    wire_type,
)
from meshnode.inputs.schema import Schema

RUNTIME = "codec.rs"
KEYWORDS = """as async await become box break const continue crate do dyn else enum extern false final fn for
gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct super
trait true try type typeof unsafe unsized use virtual where while yield abstract"""
DERIVE = "#[derive(Clone, Debug, Default, PartialEq)]"


def lines(schema: Schema) -> Iterator[str]:
    model = Model(schema, snake, upper, KEYWORDS.split())
    yield from [f"pub const SCHEMA: &str = {literal(schema.json)};", ""]
    yield from map(_constant, model.members)
    for flags in model.flags:
        mask = value_type(flags.field).lower()
        options = [f"pub const {option}: {mask} = 1 << {bit};" for bit, option in enumerate(flags.options)]
        yield from _block(f"pub struct {flags.flags_type};\n\nimpl {flags.flags_type} {{", options)
    yield from _struct("Controls", model.controls)
    for command in model.commands:
        yield from _struct(command.type_name, command.args)
    variants = [f"{command.name}({command.type_name})," for command in model.commands]
    yield from _block(
        "#[derive(Clone, Debug, PartialEq)]\n#[allow(non_camel_case_types)]\npub enum Command {", variants
    )
    yield from _block(
        f"{DERIVE}\npub struct Input {{",
        ["pub local: u8,", "pub controls: Controls,", "pub commands: Vec<Command>,"],
    )
    yield from _block(
        "/// Numbers are clamped to their ranges. Anything else that is wrong is an error.\n"
        "pub fn encode(given: &Input) -> Result<Vec<u8>, InputError> {",
        list(_encode(model)),
    )
    yield from _block(
        "/// One input for each local player in the payload. The first is always local player 0.\n"
        "#[allow(unreachable_code)]\n"
        "pub fn decode(payload: &[u8]) -> Result<Vec<Input>, InputError> {",
        list(_decode(model)),
    )


def literal(text: str) -> str:
    escapes = {'"': '\\"', "\\": "\\\\"}
    return '"' + "".join(escapes.get(c, c) if " " <= c <= "~" else f"\\u{{{ord(c):x}}}" for c in text) + '"'


def _encode(model: Model) -> Iterator[str]:
    yield "let mut writer = Writer::new(given.local)?;"
    for index, control in enumerate(model.controls):
        yield f"writer.control({index}, &{control.constant}, {_numbers(control, 'given.controls')})?;"
    yield from ["for command in &given.commands {", "    match *command {"]
    for command in model.commands:
        args = ", ".join(f"(&{arg.constant}, {_numbers(arg, 'args')})" for arg in command.args)
        yield f"        Command::{command.name}(ref args) => writer.command({command.index}, &[{args}])?,"
    yield from ["    }", "}", "Ok(writer.payload)"]


def _decode(model: Model) -> Iterator[str]:
    yield "let mut inputs = Vec::new();"
    yield f"for (local, entries) in split(payload, {len(model.controls)})? {{"
    yield "    let mut found = Input { local, ..Input::default() };"
    yield from ["    for (index, value) in entries {", "        match index {"]
    for index, control in enumerate(model.controls):
        value = _value(control, f"&{control.constant}.unpack(value, true)?")
        yield f"            {index} => found.controls.{control.name} = {value},"
    for command in model.commands:
        fields = ", ".join(f"&{arg.constant}" for arg in command.args)
        body = [
            f"let args = unpack_args(value, &[{fields}])?;",
            f"found.commands.push(Command::{command.name}({command.type_name} {{",
            *indent(f"{arg.name}: {_value(arg, f'&args[{at}]')}," for at, arg in enumerate(command.args)),
            "}));",
        ]
        yield from indent([f"{command.index} => {{", *indent(body), "}"], 12)
    yield '            _ => return refuse(format!("the schema has nothing at index {}", index)),'
    yield from ["        }", "    }", "    inputs.push(found);", "}", "Ok(inputs)"]


def _block(opening: str, body: list[str]) -> list[str]:
    return ["", opening, *indent(body), "}"]


def _struct(name: str, members: list[Member]) -> list[str]:
    return _block(f"{DERIVE}\npub struct {name} {{", [f"pub {m.name}: {_type(m)}," for m in members])


def _constant(member: Member) -> str:
    field = member.field
    bounds, steps = range_and_steps(field)
    scale = f"Steps({steps})" if steps else "Mask" if field.kind == "flags" else "Plain"
    shape = f"wire: Wire::{wire_type(field)}, lanes: {field.lanes}, max_length: {field.max_length}"
    properties = f"name: {literal(field.name)}, {shape}, range: ({bounds}), scale: Scale::{scale}"
    return f"const {member.constant}: Field = Field {{ {properties} }};"


def _type(member: Member) -> str:
    field = member.field
    scalar = {"bool": "bool", "bytes": "Vec<u8>", "string": "String"}.get(
        field.kind, value_type(field).lower()
    )
    element = scalar if field.lanes == 1 else f"[{scalar}; {field.lanes}]"
    return f"Vec<{element}>" if field.is_array else element


def _numbers(member: Member, owner: str) -> str:
    value = f"{owner}.{member.name}"
    if member.field.kind == "string":
        return f"flatten({value}.as_bytes())"
    return f"flatten(&{value})" if member.field.max_length else f"flatten(&[{value}])"


def _value(member: Member, numbers: str) -> str:
    if member.field.kind == "string":
        return f"to_text({numbers})?"
    return f"{'elements' if member.field.max_length else 'Element::from_numbers'}({numbers})"
