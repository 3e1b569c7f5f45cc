"""What `host` and `join` share beyond the sidecar's options."""

from typing import Annotated

from typer import Option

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
