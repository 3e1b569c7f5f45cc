"""Builds and runs, in each language, a program around generated accessors.

For each suite the program encodes every input, written as a typed literal, and then decodes and
encodes again every payload. It prints a line for each: hex, or "refused".
"""

import base64
import json
import math
import sys

from meshnode.inputs.codegen import csharp, generate, python, rust, typescript
from meshnode.inputs.codegen.model import Model, camel, pascal, snake, upper
from tests.clients.toolchains import run, tool, tsc


class Literals:
    """Turns an input in the sidecar's JSON form into an expression."""

    def input(self, model, given):
        values = given.get("controls", {})
        controls = [
            (m.name, self.value(m, values[m.field.name])) for m in model.controls if m.field.name in values
        ]
        commands = []
        for command in given.get("commands", []):
            variant = next(variant for variant in model.commands if variant.text == command["name"])
            args = [(arg.name, self.value(arg, command["args"][arg.field.name])) for arg in variant.args]
            commands.append(self.command(variant, args))
        return self.whole(controls, ", ".join(commands), given.get("local", 0))

    def value(self, member, value):
        if member.field.kind == "string":
            return self.string(value)
        if member.field.kind == "bytes":
            return self.bytes(list(base64.b64decode(value) if isinstance(value, str) else value))
        if member.field.is_array:
            return self.array(member, ", ".join(self.element(member, element) for element in value))
        return self.element(member, value)

    def element(self, member, value):
        field = member.field
        if field.options:
            names = [member.options[field.options.index(option)] for option in value]
            return " | ".join(member.flags_type + self.dot + name for name in names) or "0"
        if field.kind not in ("float", "stepped"):
            return self.integer(value)
        numbers = map(float, value if field.lanes > 1 else [value])
        lanes = [repr(n) if math.isfinite(n) else self.not_finite[math.isinf(n)] for n in numbers]
        return self.floats(member, lanes)

    dot = "."
    integer = string = staticmethod(json.dumps)

    def array(self, member, elements):
        return f"[{elements}]"

    def floats(self, member, lanes):
        return lanes[0] if len(lanes) == 1 else f"[{', '.join(lanes)}]"


def pairs(items, sign):
    return "".join(f"{name}{sign}{value}, " for name, value in items)


class Python(Literals):
    not_finite = ("math.nan", "math.inf")
    integer = string = staticmethod(ascii)

    def bytes(self, numbers):
        return f"bytes({numbers})"

    def command(self, variant, args):
        return f"{variant.type_name}({pairs(args, '=')})"

    def whole(self, controls, commands, local):
        return f"Input(Controls({pairs(controls, '=')}), [{commands}], {local})"

    def run(self, folder, suites):
        output = ""
        for number, (schema, inputs, payloads) in enumerate(suites):
            model = Model(schema, snake, upper, python.RESERVED)
            (folder / f"s{number}.py").write_text(generate(schema, "python"))
            (folder / "main.py").write_text(f"""from s{number} import *
def show(inputs):
    try: print(*[encode(each).hex() for each in inputs()], sep=",")
    except InputError: print("refused")
for given in [{", ".join(self.input(model, given) for given in inputs)}]: show(lambda: [given])
for payload in {payloads}: show(lambda: decode(payload))
assert SCHEMA == {schema.json!a}
""")
            output += run(sys.executable, "-S", folder / "main.py")
        return output


class TypeScript(Literals):
    not_finite = ("NaN", "Infinity")

    def element(self, member, value):
        return ("s." if member.options and value else "") + super().element(member, value).replace(
            "| ", "| s."
        )

    def bytes(self, numbers):
        return f"new Uint8Array({numbers})"

    def command(self, variant, args):
        return f"{{name: {json.dumps(variant.text)}, args: {{{pairs(args, ': ')}}}}}"

    def whole(self, controls, commands, local):
        return f"{{controls: {{{pairs(controls, ': ')}}}, commands: [{commands}], local: {local}}}"

    def run(self, folder, suites):
        compiler = tsc()
        for number, (schema, inputs, payloads) in enumerate(suites):
            model = Model(schema, camel, upper, typescript.RESERVED)
            (folder / f"s{number}.mts").write_text(generate(schema, "typescript"))
            shows = "\n".join(f"show(() => [{self.input(model, given)}]);" for given in inputs)
            (folder / f"main{number}.mts").write_text(f"""import * as s from "./s{number}.mjs";
const hex = (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
function show(inputs: () => Parameters<typeof s.encode>[0][]) {{
  try {{ console.log(inputs().map(s.encode).map(hex).join()); }}
  catch (error) {{ console.log(error instanceof s.InputError ? "refused" : error); }}
}}
{shows}
for (const bytes of {[list(payload) for payload in payloads]}) show(() => s.decode(new Uint8Array(bytes)));
""")
        strict = ["--strict", "--noUnusedLocals", "--noUncheckedIndexedAccess", "--erasableSyntaxOnly"]
        mains = [f"main{number}" for number in range(len(suites))]
        run(compiler, *strict, "--module", "nodenext", *[f"{main}.mts" for main in mains], cwd=folder)
        return "".join(run(tool("node"), folder / f"{main}.mjs") for main in mains)


class Rust(Literals):
    dot = "::"
    not_finite = ("0.0 / 0.0", "1.0 / 0.0")

    def string(self, text):
        return f"{rust.literal(text)}.into()"

    def bytes(self, numbers):
        return f"vec!{numbers}"

    def array(self, member, elements):
        return f"vec![{elements}]"

    def command(self, variant, args):
        return f"Command::{variant.name}({variant.type_name} {{ {pairs(args, ': ')} }})"

    def whole(self, controls, commands, local):
        controls = f"Controls {{ {pairs(controls, ': ')} ..Default::default() }}"
        return f"Input {{ local: {local}, controls: {controls}, commands: vec![{commands}] }}"

    def run(self, folder, suites):
        compiler, modules, blocks = tool("rustc"), "", ""
        for number, (schema, inputs, payloads) in enumerate(suites):
            model = Model(schema, snake, upper, rust.KEYWORDS.split())
            (folder / f"s{number}.rs").write_text(generate(schema, "rust"))
            modules += f"mod s{number};\n"
            literals = ", ".join(self.input(model, given) for given in inputs)
            strings = ", ".join('b"' + "".join(f"\\x{byte:02x}" for byte in data) + '"' for data in payloads)
            blocks += f"""{{ use s{number}::*;
let show = |inputs: Result<Vec<Input>, InputError>| {{
    let all: Result<Vec<_>, _> = inputs.and_then(|inputs| inputs.iter().map(encode).collect());
    println!("{{}}", all.map_or("refused".into(), |all| all.iter().map(hex).collect::<Vec<_>>().join(",")));
}};
for given in [{literals}] {{ show(Ok(vec![given])); }}
let payloads: &[&[u8]] = &[{strings}];
for payload in payloads {{ show(decode(payload)); }} }}"""
        hex_function = (
            'fn hex(data: &Vec<u8>) -> String { data.iter().map(|b| format!("{b:02x}")).collect() }'
        )
        (folder / "main.rs").write_text(f"{modules}{hex_function}\nfn main() {{ {blocks} }}")
        run(compiler, "--edition=2021", "-Dwarnings", "main.rs", "-o", "main.exe", cwd=folder)
        return run(folder / "main.exe")


class CSharp(Literals):
    not_finite = ("double.NaN", "double.PositiveInfinity")

    def bytes(self, numbers):
        return f"new byte[] {{ {', '.join(map(str, numbers))} }}"

    def array(self, member, elements):
        return f"new {csharp.element_type(member)}[] {{ {elements} }}"

    def floats(self, member, lanes):
        cast = "(float)" if member.field.code == "f" else ""
        lanes = ", ".join(f"{cast}({lane})" for lane in lanes)
        return lanes if member.field.lanes == 1 else f"new {csharp.element_type(member)}({lanes})"

    def command(self, variant, args):
        return f"new {variant.type_name} {{ {pairs(args, ' = ')} }}"

    def whole(self, controls, commands, local):
        controls = f"new Controls {{ {pairs(controls, ' = ')} }}"
        return f"new LocalInput {{ Local = {local}, Controls = {controls}, Commands = {{ {commands} }} }}"

    def run(self, folder, suites):
        compiler, calls = tool("mcs"), ""
        for number, (schema, inputs, payloads) in enumerate(suites):
            model = Model(schema, pascal, pascal, csharp.RESERVED)
            shows = "\n".join(f"Show(() => new[] {{ {self.input(model, given)} }});" for given in inputs)
            strings = ", ".join(f'"{base64.b64encode(payload).decode()}"' for payload in payloads)
            source = f"""{generate(schema, "csharp")} namespace Meshnode.Inputs {{ static class Suite {{
static string Hex(byte[] data) => string.Concat(data.Select(each => each.ToString("x2")));
static void Show(Func<IEnumerable<LocalInput>> inputs) {{
    try {{ Console.WriteLine(string.Join(",", inputs().Select(InputCodec.Encode).Select(Hex))); }}
    catch (InputException) {{ Console.WriteLine("refused"); }}
}}
public static void Run() {{ {shows}
foreach (var text in new[] {{ {strings} }}) Show(() => InputCodec.Decode(Convert.FromBase64String(text)));
}} }} }}"""
            (folder / f"s{number}.cs").write_text(source.replace("Meshnode.Inputs", f"S{number}"))
            calls += f"S{number}.Suite.Run();"
        (folder / "main.cs").write_text(f"class Program {{ static void Main() {{ {calls} }} }}")
        run(compiler, "-warnaserror", "-checked", "-out:main.exe", *folder.glob("*.cs"), cwd=folder)
        return run(tool("mono"), folder / "main.exe")


PROGRAMS = {"python": Python(), "typescript": TypeScript(), "rust": Rust(), "csharp": CSharp()}
