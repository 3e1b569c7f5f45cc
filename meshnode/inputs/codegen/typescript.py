import json
from collections.abc import Iterator

from meshnode.inputs.codegen.model import (
    Member,
    Model,
    camel,
    indent,
    is_scalar,
    range_and_steps,
    upper,
    wire_type,
)
from meshnode.inputs.schema import Schema

RUNTIME = "codec.ts"
# Keywords are fine as property names. What every object inherits is not.
RESERVED = [
    *("constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"),
    *("toLocaleString", "toString", "valueOf"),
]


def lines(schema: Schema) -> Iterator[str]:
    model = Model(schema, camel, upper, RESERVED)
    yield from [f"export const SCHEMA = {json.dumps(schema.json)};", ""]
    yield from map(_constant, model.members)
    for flags in model.flags:
        options = [f"{option}: {1 << bit}," for bit, option in enumerate(flags.options)]
        yield from _block(f"export const {flags.flags_type} = {{", options, "} as const;")
    yield from _block("export interface Controls {", [f"{m.name}: {_type(m)};" for m in model.controls])
    for command in model.commands:
        args = "".join(f" {arg.name}: {_type(arg)};" for arg in command.args)
        body = [f"name: {json.dumps(command.text)};", f"args: {{{args} }};"]
        yield from _block(f"export interface {command.type_name} {{", body)
    yield from ["", f"export type Command = {' | '.join(c.type_name for c in model.commands) or 'never'};"]
    yield from _block(
        "export interface Input {", ["local: number;", "controls: Controls;", "commands: Command[];"]
    )
    zeros = [f"  {control.name}: {_zero(control)}," for control in model.controls]
    yield from _block("export function unsetControls(): Controls {", ["return {", *zeros, "};"])
    yield from _block(
        "/** Numbers are clamped to their ranges. Anything else that is wrong throws InputError. */\n"
        "export function encode(\n"
        "  given: { controls?: Partial<Controls>; commands?: Command[]; local?: number },\n"
        "): Uint8Array {",
        list(_encode(model)),
    )
    yield from _block(
        "/** One input for each local player in the payload. The first is always local player 0. */\n"
        "export function decode(payload: Uint8Array): Input[] {",
        list(_decode(model)),
    )


def _encode(model: Model) -> Iterator[str]:
    yield "const writer = new Writer(given.local ?? 0);"
    if model.controls:
        yield "const controls = { ...unsetControls(), ...given.controls };"
    for index, control in enumerate(model.controls):
        yield f"writer.control({index}, {control.constant}, {_numbers(control, 'controls')});"
    yield "for (const command of given.commands ?? []) {"
    for command in model.commands:
        args = "".join(f", [{arg.constant}, {_numbers(arg, 'command.args')}]" for arg in command.args)
        body = [f"writer.command({command.index}{args});", "continue;"]
        yield from indent([f"if (command.name === {json.dumps(command.text)}) {{", *indent(body, 2), "}"], 2)
    yield from ["  throw new InputError(`${JSON.stringify(command)} is not a command`);", "}"]
    yield "return Uint8Array.from(writer.payload);"


def _decode(model: Model) -> Iterator[str]:
    yield f"return split(payload, {len(model.controls)}).map(({{ local, entries }}) => {{"
    yield "  const found: Input = { local, controls: unsetControls(), commands: [] };"
    yield from ["  for (const [index, value] of entries) {", "    switch (index) {"]
    for index, control in enumerate(model.controls):
        value = _value(control, f"unpack({control.constant}, value, true)")
        yield from indent([f"case {index}:", f"  found.controls.{control.name} = {value};", "  break;"], 6)
    for command in model.commands:
        fields = "".join(f", {arg.constant}" for arg in command.args)
        args = ",".join(f" {arg.name}: {_value(arg, f'args[{at}]!')}" for at, arg in enumerate(command.args))
        body = [
            f"{'const args = ' if args else ''}unpackArgs(value{fields});",
            f"found.commands.push({{ name: {json.dumps(command.text)}, args: {{{args} }} }});",
            "break;",
        ]
        yield from indent([f"case {command.index}: {{", *indent(body, 2), "}"], 6)
    yield "      default:"
    yield "        throw new InputError(`the schema has nothing at index ${index} (${value.length} bytes)`);"
    yield from ["    }", "  }", "  return found;", "});"]


def _block(opening: str, body: list[str], closing: str = "}") -> list[str]:
    return ["", opening, *indent(body, 2), closing]


def _constant(member: Member) -> str:
    field = member.field
    bounds, steps = range_and_steps(field)
    extra = f", steps: [{steps}]" if steps else ", isMask: true" if field.kind == "flags" else ""
    shape = f'wire: "{wire_type(field)}", lanes: {field.lanes}, maxLength: {field.max_length}'
    properties = f"name: {json.dumps(field.name)}, {shape}, range: [{bounds}]{extra}"
    return f"const {member.constant}: Field = {{ {properties} }};"


def _element(member: Member) -> str:
    if member.field.lanes > 1:
        return f"[{', '.join(['number'] * member.field.lanes)}]"
    return {"bool": "boolean", "bytes": "Uint8Array", "string": "string"}.get(member.field.kind, "number")


def _type(member: Member) -> str:
    return _element(member) + "[]" * member.field.is_array


def _zero(member: Member) -> str:
    if member.field.kind == "bytes":
        return "new Uint8Array(0)"
    return "0" if member.options and not member.field.is_array else json.dumps(member.field.unset_value())


def _numbers(member: Member, owner: str) -> str:
    field, value = member.field, f"{owner}.{member.name}"
    if field.kind in ("string", "bytes"):
        return f"{'fromText' if field.kind == 'string' else 'Array.from'}({value})"
    if field.kind == "bool":
        return f"{value}.map(Number)" if field.is_array else f"[Number({value})]"
    if field.is_array and field.lanes > 1:
        return f"flatten({value}, {field.lanes})"
    return f"[{value}]" if is_scalar(field) else value


def _value(member: Member, numbers: str) -> str:
    field = member.field
    if field.kind in ("string", "bytes"):
        return f"{'toText' if field.kind == 'string' else 'Uint8Array.from'}({numbers})"
    if field.lanes > 1:
        numbers = f"vectors<{_element(member)}>({numbers}, {field.lanes})"
    elif field.kind == "bool":
        numbers += ".map(Boolean)"
    return numbers if field.is_array else f"{numbers}[0]!"
