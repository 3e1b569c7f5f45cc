from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from meshnode.cli import refusing_bad_input
from meshnode.cli.lobby_options import Bind, Metadata, Relays, enter_lobby, parse_metadata
from meshnode.cli.options import SidecarOptions, with_sidecar_options

app = typer.Typer()


@app.command()
@with_sidecar_options
def join(
    options: SidecarOptions,
    code: Annotated[list[str], typer.Argument(help="The host's code, in any case, with dashes or spaces.")],
    relay: Relays = None,
    address: Annotated[str, Option(metavar="HOST:PORT", help="The host's, where discovery is blocked.")] = "",
    spectate: Annotated[bool, Option("--spectate", help="Watch without playing.")] = False,
    schema: Annotated[Path | None, Option(metavar="FILE", help="Refuse a host with another schema.")] = None,
    tick_rate: Annotated[int | None, Option(metavar="HZ", help="Refuse a host with another rate.")] = None,
    meta: Metadata = None,
    bind: Bind = "",
) -> None:
    """Join a lobby or a running match, and run the sidecar."""
    from meshnode.inputs import Schema
    from meshnode.net.address import parse_address
    from meshnode.relayfallback import messages
    from meshnode.relayfallback.codes import parse_code
    from meshnode.relayfallback.url import parse_relays, relay_for

    with refusing_bad_input():
        if relay and address:
            raise ValueError("give --relay or --address, not both")
        request = messages.Join(
            parse_code(" ".join(code)),
            spectate,
            options.build.strip(),
            Schema.load(schema).json if schema else None,
            tick_rate,
            protocol=messages.PROTOCOL,
            name=options.name,
            meta=parse_metadata(meta),
        )
        enter_lobby(
            request,
            options,
            bind,
            relay=relay_for(request.code, parse_relays(relay)) if relay else None,
            host_address=parse_address(address) if address else None,
            spectate=spectate,
        )
