from pathlib import Path
from typing import Annotated

import typer

from meshnode.cli import refusing_bad_input
from meshnode.cli.options import SidecarOptions, with_sidecar_options

app = typer.Typer()


@app.command()
@with_sidecar_options
def run(
    options: SidecarOptions,
    session: Annotated[Path, typer.Argument(help="The session file, in TOML.")],
    spectate: Annotated[bool, typer.Option("--spectate", help="Watch without playing.")] = False,
) -> None:
    """Run the sidecar for the players in a session file."""
    from meshnode.session.files import read_session
    from meshnode.session.opening import open_file
    from meshnode.sidecar.serve import serve_lobby

    with refusing_bad_input():
        file = read_session(session, build=options.build)
        if options.key is None:
            raise ValueError(f"give --key FILE: the secret key of a player in {session}")
        serve_lobby(
            lambda identity: open_file(
                file,
                identity,
                spectate=spectate,
                from_snapshot=options.record is None,
                name=options.name,
                quic=options.quic,
                impairment=options.impairment(),
            ),
            options,
            file,
        )
