import keyword
from collections.abc import Iterator

from meshnode.inputs.codegen.model import (
    Member,
    Model,
    indent,
    is_scalar,
    range_and_steps,
    snake,
    upper,
    wire_type,
)
from meshnode.inputs.schema import Schema

RUNTIME = "codec.py"
# A class body looks up the names of types among its own fields first.
RESERVED = [*keyword.kwlist, "bool", "bytes", "dataclasses", "float", "int", "list", "self", "str", "tuple"]


def lines(schema: Schema) -> Iterator[str]:
    model = Model(schema, snake, upper, RESERVED)
    yield from ["", f"SCHEMA = {schema.json!a}", ""]
    yield from map(_constant, model.members)
    for flags in model.flags:
        yield from ["", "", f"class {flags.flags_type}(enum.IntFlag):"]
        yield from indent(f"{option} = 1 << {bit}" for bit, option in enumerate(flags.options))
    yield from _dataclass("Controls", [f"{m.name}: {_type(m)} = {_zero(m)}" for m in model.controls])
    for command in model.commands:
        yield from _dataclass(command.type_name, [f"{arg.name}: {_type(arg)}" for arg in command.args])
    yield from ["", "", "Command = " + (" | ".join(command.type_name for command in model.commands) or "Any")]
    yield from _dataclass(
        "Input",
        [
            "controls: Controls = dataclasses.field(default_factory=Controls)",
            "commands: list[Command] = dataclasses.field(default_factory=list)",
            "local: int = 0",
        ],
    )
    yield from ["", "", "def encode(given: Input) -> bytes:", *indent(_encode(model))]
    yield from ["", "", "def decode(payload: bytes) -> list[Input]:", *indent(_decode(model))]


def _encode(model: Model) -> Iterator[str]:
    yield '"""Numbers are clamped to their ranges. Anything else that is wrong raises InputError."""'
    yield "writer = Writer(given.local)"
    for index, control in enumerate(model.controls):
        yield f"writer.control({index}, {control.constant}, {_numbers(control, 'given.controls')})"
    yield from ["for command in given.commands:", "    match command:"]
    for command in model.commands:
        args = "".join(f", ({arg.constant}, {_numbers(arg, 'command')})" for arg in command.args)
        yield from indent([f"case {command.type_name}():", f"    writer.command({command.index}{args})"], 8)
    yield from indent(["case _:", '    raise InputError(f"{command!r} is not a command")'], 8)
    yield "return bytes(writer.payload)"


def _decode(model: Model) -> Iterator[str]:
    yield '"""One input for each local player in the payload. The first is always local player 0."""'
    yield "inputs = []"
    yield f"for local, entries in split(payload, {len(model.controls)}).items():"
    yield from indent(["found = Input(local=local)", "for index, value in entries:", "    match index:"])
    for index, control in enumerate(model.controls):
        value = _value(control, f"{control.constant}.unpack(value, True)")
        yield from indent([f"case {index}:", f"    found.controls.{control.name} = {value}"], 12)
    for command in model.commands:
        fields = "".join(f", {arg.constant}" for arg in command.args)
        values = ", ".join(_value(arg, f"args[{place}]") for place, arg in enumerate(command.args))
        body = [f"args = unpack_args(value{fields})", f"found.commands.append({command.type_name}({values}))"]
        yield from indent([f"case {command.index}:", *indent(body)], 12)
    yield from indent(["case _:", '    raise InputError(f"the schema has nothing at index {index}")'], 12)
    yield from ["    inputs.append(found)", "return inputs"]


def _dataclass(name: str, body: list[str]) -> list[str]:
    return ["", "", "@dataclasses.dataclass", f"class {name}:", *indent(body or ["pass"])]


def _constant(member: Member) -> str:
    field = member.field
    bounds, steps = range_and_steps(field)
    extra = f", steps=({steps})" if steps else ", is_mask=True" if field.kind == "flags" else ""
    shape = f"Wire.{wire_type(field)}, {field.lanes}, {field.max_length}"
    return f"{member.constant} = Field({field.name!a}, {shape}, {bounds}{extra})"


def _scalar(member: Member) -> str:
    names = {"bool": "bool", "bytes": "bytes", "string": "str", "integer": "int", "flags": "int"}
    return member.flags_type or names.get(member.field.kind, "float")


def _type(member: Member) -> str:
    field = member.field
    element = _scalar(member) if field.lanes == 1 else f"tuple[{', '.join(['float'] * field.lanes)}]"
    return f"list[{element}]" if field.is_array else element


def _zero(member: Member) -> str:
    if member.field.is_array:
        return "dataclasses.field(default_factory=list)"
    if member.options:
        return f"{member.flags_type}(0)"
    zero = member.field.unset_value()
    return repr(tuple(zero) if isinstance(zero, list) else zero)


def _numbers(member: Member, owner: str) -> str:
    field, value = member.field, f"{owner}.{member.name}"
    if field.kind == "string":
        return f"from_text({value})"
    if field.is_array and field.lanes > 1:
        return f"flatten({value}, {field.lanes})"
    return f"[{value}]" if is_scalar(field) else value


def _value(member: Member, numbers: str) -> str:
    field = member.field
    if field.kind in ("string", "bytes"):
        return f"{'to_text' if field.kind == 'string' else 'bytes'}({numbers})"
    if field.lanes > 1:
        return f"vectors({numbers}, {field.lanes})" + ("" if field.is_array else "[0]")
    if field.kind == "bool" or member.options:
        convert = _scalar(member)
        return f"list(map({convert}, {numbers}))" if field.is_array else f"{convert}({numbers}[0])"
    return numbers if field.is_array else f"{numbers}[0]"
