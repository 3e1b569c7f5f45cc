from pathlib import Path
from typing import Annotated, Literal

import typer

from meshnode.cli import refusing_bad_input

app = typer.Typer()


@app.command()
def codegen(
    schema: Annotated[Path, typer.Argument(metavar="SCHEMA.json", help="The game's input schema.")],
    lang: Annotated[Literal["python", "typescript", "rust", "csharp"], typer.Option(help="The language.")],
) -> None:
    """Print typed encoders and decoders for an input schema."""
    from meshnode.inputs import Schema
    from meshnode.inputs.codegen import generate

    with refusing_bad_input():
        source = generate(Schema.load(schema), lang)
    print(source, end="")
