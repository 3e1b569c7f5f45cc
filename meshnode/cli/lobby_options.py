"""What `host` and `join` share beyond the sidecar's options."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from meshnode.cli.options import SidecarOptions

if TYPE_CHECKING:
    from meshnode.relayfallback.messages import Host, Join

Relays = Annotated[
    list[str] | None,
    Option(
        "--relay", metavar="URL", help="A relay's URL; repeat it for several. Without one, the LAN is used."
    ),
]
Metadata = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Shown with your name in the lobby. May be repeated.")
]
Bind = Annotated[
    str, Option(metavar="HOST:PORT", help="Your UDP address. [default: every address, any port]")
]


def parse_metadata(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise ValueError(f"--meta: write {pair!r} as KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())


def enter_lobby(request: "Host | Join", options: SidecarOptions, bind: str, **how: Any) -> None:
    """Run the sidecar to its end. `how` goes to `Lobby`."""
    from meshnode.net.address import parse_address
    from meshnode.session.ladder import Lobby
    from meshnode.sidecar.serve import serve_lobby

    serve_lobby(
        lambda identity: Lobby(
            identity,
            request,
            bind=parse_address(bind) if bind else ("", 0),
            from_snapshot=options.record is None,
            quic=options.quic,
            impairment=options.impairment(),
            **how,
        ),
        options,
    )
