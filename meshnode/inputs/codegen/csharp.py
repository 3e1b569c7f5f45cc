import json
from collections.abc import Iterable, Iterator

from meshnode.inputs.codegen.model import (
    Member,
    Model,
    indent,
    pascal,
    range_and_steps,
    value_type,
    wire_type,
)
from meshnode.inputs.schema import Schema

RUNTIME = "Codec.cs"
# Keywords are lower case and these names are not. What every object inherits is the only hazard.
RESERVED = ["Equals", "Finalize", "GetHashCode", "GetType", "MemberwiseClone", "ReferenceEquals", "ToString"]
NUMBER_TYPES = {
    **{"I8": "sbyte", "I16": "short", "I32": "int", "U8": "byte", "U16": "ushort", "U32": "uint"},
    **{"F32": "float", "F64": "double"},
}
VECTOR_TYPES = {2: "Vec2", 3: "Vec3", 4: "Quat"}


def lines(schema: Schema) -> Iterator[str]:
    model = Model(schema, pascal, pascal, RESERVED)
    yield from _block("namespace Meshnode.Inputs", _declarations(schema, model))


def _declarations(schema: Schema, model: Model) -> Iterator[str]:
    for flags in model.flags:
        options = [f"{option} = {1 << bit}," for bit, option in enumerate(flags.options)]
        mask = NUMBER_TYPES[value_type(flags.field)]
        yield from ["[Flags]", *_block(f"public enum {flags.flags_type} : {mask}", options), ""]
    yield from [*_block("public sealed class Controls", map(_declaration, model.controls)), ""]
    for command in model.commands:
        yield from [
            *_block(f"public sealed class {command.type_name} : Command", map(_declaration, command.args)),
            "",
        ]
    # Not "Input", which would clash with Unity's own.
    yield from _block(
        "public sealed class LocalInput",
        [
            "public int Local;",
            "public Controls Controls = new Controls();",
            "public List<Command> Commands = new List<Command>();",
        ],
    )
    yield ""
    yield from _block(
        "public static class InputCodec",
        [
            f"public const string Schema = {json.dumps(schema.json)};",
            "",
            *map(_constant, model.members),
            "",
            "/// <summary>Numbers are clamped. Anything else that is wrong throws InputException.</summary>",
            *_block("public static byte[] Encode(LocalInput given)", _encode(model)),
            "",
            "/// <summary>One input for each local player. The first is always local player 0.</summary>",
            *_block("public static List<LocalInput> Decode(byte[] payload)", _decode(model)),
            "",
            *_block(
                "static void Read(LocalInput found, int index, byte[] value)",
                _block("switch (index)", _cases(model)),
            ),
        ],
    )


def _encode(model: Model) -> Iterator[str]:
    yield "var writer = new Writer(given.Local);"
    for index, control in enumerate(model.controls):
        yield f"writer.Control({index}, {control.constant}, {_numbers(control, 'given.Controls')});"
    body = []
    for command in model.commands:
        fields = ", ".join(arg.constant for arg in command.args)
        body += _block(
            f"if (command is {command.type_name})",
            [
                *[f"var args = ({command.type_name})command;"] * bool(command.args),
                f"writer.Command({command.index}, new Field[] {{ {fields} }}, new double[][] {{",
                *indent(f"{_numbers(arg, 'args')}," for arg in command.args),
                "});",
                "continue;",
            ],
        )
    body.append('throw new InputException(command + " is not a command");')
    yield from _block("foreach (var command in given.Commands)", body)
    yield "return writer.Payload.ToArray();"


def _decode(model: Model) -> Iterator[str]:
    yield "var inputs = new List<LocalInput>();"
    yield from _block(
        f"foreach (var part in Codec.Split(payload, {len(model.controls)}))",
        [
            "var found = new LocalInput { Local = part.Local };",
            "foreach (var entry in part.Entries) Read(found, entry.Key, entry.Value);",
            "inputs.Add(found);",
        ],
    )
    yield "return inputs;"


def _cases(model: Model) -> Iterator[str]:
    for index, control in enumerate(model.controls):
        value = _value(control, f"{control.constant}.Unpack(value, true)")
        yield from [f"case {index}:", f"    found.Controls.{control.name} = {value};", "    break;"]
    for command in model.commands:
        fields = "".join(f", {arg.constant}" for arg in command.args)
        body = [
            f"{'var args = ' if fields else ''}Codec.UnpackArgs(value{fields});",
            f"found.Commands.Add(new {command.type_name} {{",
            *indent(f"{arg.name} = {_value(arg, f'args[{at}]')}," for at, arg in enumerate(command.args)),
            "});",
            "break;",
        ]
        yield from _block(f"case {command.index}:", body)
    yield from ["default:", '    throw new InputException("the schema has nothing at index " + index);']


def _block(opening: str, body: Iterable[str]) -> list[str]:
    return [opening, "{", *indent(body), "}"]


def _constant(member: Member) -> str:
    field = member.field
    bounds, steps = range_and_steps(field)
    extra = f", steps: new[] {{ {steps} }}" if steps else ", isMask: true" if field.kind == "flags" else ""
    shape = f"Wire.{wire_type(field)}, {field.lanes}, {field.max_length}"
    arguments = f"{json.dumps(field.name)}, {shape}, {bounds}{extra}"
    return f"static readonly Field {member.constant} = new Field({arguments});"


def _scalar(member: Member) -> str:
    return (
        "bool" if member.field.kind == "bool" else member.flags_type or NUMBER_TYPES[value_type(member.field)]
    )


def element_type(member: Member) -> str:
    lanes = member.field.lanes
    return _scalar(member) if lanes == 1 else f"{VECTOR_TYPES[lanes]}<{_scalar(member)}>"


def _declaration(member: Member) -> str:
    if member.field.kind == "string":
        return f'public string {member.name} = "";'
    if member.field.max_length:
        return f"public {element_type(member)}[] {member.name} = {{ }};"
    return f"public {element_type(member)} {member.name};"


def _numbers(member: Member, owner: str) -> str:
    field, value = member.field, f"{owner}.{member.name}"
    if field.kind == "string":
        return f"Codec.FromText({value})"
    item = "item" if field.max_length else value
    if field.lanes > 1:
        lanes = ", ".join(f"{item}.{lane}" for lane in "XYZW"[: field.lanes])
    else:
        lanes = f"{item} ? 1 : 0" if field.kind == "bool" else f"(uint){item}" if member.options else item
    numbers = f"new double[] {{ {lanes} }}"
    return f"Codec.Flatten({value}, item => {numbers})" if field.max_length else numbers


def _value(member: Member, numbers: str) -> str:
    field = member.field
    if field.kind == "string":
        return f"Codec.ToText({numbers})"
    source = "n" if field.max_length or field.lanes > 1 else numbers
    cast = f"({member.flags_type})(uint)" if member.options else f"({_scalar(member)})"
    lanes = [
        f"{source}[{at}] != 0" if field.kind == "bool" else f"{cast}{source}[{at}]"
        for at in range(field.lanes)
    ]
    element = lanes[0] if field.lanes == 1 else f"new {element_type(member)}({', '.join(lanes)})"
    if source == numbers:
        return element
    return f"Codec.Elements({numbers}, {field.lanes}, n => {element})" + ("" if field.max_length else "[0]")
