from pathlib import Path
from typing import Annotated

import typer

from meshnode.cli import refusing_bad_input

app = typer.Typer()


@app.command()
def keygen(file: Annotated[Path, typer.Argument(help="Where to write the secret key.")]) -> None:
    """Write a new secret key, readable only by you, and print its public key."""
    from meshnode.session.keyfile import create_key

    with refusing_bad_input():
        print(create_key(file).public.hex())
