"""Typed encoders and decoders for one schema, as one source file with no dependencies.

Each file is the language's fixed codec from `runtime/`, which knows a value only as a list of numbers,
followed by the schema's own types and the lines that take them apart and put them together.
"""

from importlib import resources

from meshnode.inputs.codegen import csharp, python, rust, typescript
from meshnode.inputs.schema import Schema

LANGUAGES = {"python": python, "typescript": typescript, "rust": rust, "csharp": csharp}


def generate(schema: Schema, language: str) -> str:
    target = LANGUAGES[language]
    runtime = (resources.files(__name__) / "runtime" / target.RUNTIME).read_text(encoding="utf-8")
    return "\n".join([runtime, *target.lines(schema), ""])
