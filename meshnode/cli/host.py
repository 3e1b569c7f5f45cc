from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from meshnode.cli import refusing_bad_input
from meshnode.cli.lobby_options import Bind, Metadata, Relays, enter_lobby, parse_metadata
from meshnode.cli.options import SidecarOptions, with_sidecar_options

app = typer.Typer()


@app.command()
@with_sidecar_options
def host(
    options: SidecarOptions,
    players: Annotated[int, Option(min=1, max=64, metavar="N", help="Start when so many have come.")],
    max_players: Annotated[
        int | None, Option(min=1, max=64, metavar="N", help="Seats in all, with late joiners. [default: 16]")
    ] = None,
    relay: Relays = None,
    mode: Annotated[
        Literal["auto", "mesh", "relay"], Option(help="`relay` shows no player another's address.")
    ] = "auto",
    schema: Annotated[Path | None, Option(metavar="FILE", help="The input schema, in JSON.")] = None,
    tick_rate: Annotated[int, Option(metavar="HZ", help="1 to 240, or 0 for messages only.")] = 60,
    session_name: Annotated[str, Option(help="The match's name.")] = "",
    input_delay: Annotated[str, Option(metavar="TICKS", help="A number, or `auto`.")] = "auto",
    late: Annotated[Literal["lapse", "wait"], Option(help="What a tick does about a late input.")] = "lapse",
    wait_for_ready: Annotated[bool, Option(help="Hold tick 0 until every game is ready.")] = False,
    drop_timeout_ms: Annotated[int | None, Option(help="Drop a player who is silent for so long.")] = None,
    stall_timeout_ms: Annotated[int | None, Option(help="End a match that stalls for so long.")] = None,
    window_kib: Annotated[int | None, Option(help="A player's messages that may await finality.")] = None,
    meta: Metadata = None,
    bind: Bind = "",
) -> None:
    """Open a lobby, and run the sidecar. Others join with its code."""
    import random

    from meshnode.inputs import Schema
    from meshnode.relayfallback import messages
    from meshnode.relayfallback.url import parse_relays
    from meshnode.session.files import make_settings

    with refusing_bad_input():
        urls = parse_relays(relay or ())
        if mode == "relay" and not urls:
            raise ValueError("--mode relay needs --relay URL")
        given = {
            "name": session_name,
            "tick_rate": tick_rate,
            "schema": Schema.load(schema).json if schema else "",
            "build": options.build,
            "input_delay": int(input_delay) if input_delay.isdecimal() else input_delay,
            "late": late,
            "wait_for_ready": wait_for_ready,
            "drop_timeout_ms": drop_timeout_ms,
            "stall_timeout_ms": stall_timeout_ms,
            "window_kib": window_kib,
        }
        request = messages.Host(
            make_settings({name: value for name, value in given.items() if value is not None}),
            players,
            max_players or 0,
            mode,
            protocol=messages.PROTOCOL,
            name=options.name,
            meta=parse_metadata(meta),
        )
        enter_lobby(request, options, bind, relay=random.choice(urls) if urls else None)
