from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from meshnode.cli import refusing_bad_input
from meshnode.sidecar.options import Quic

app = typer.Typer()


@app.command()
def relay(
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For UDP and TCP. Port 0 picks a free one.")],
    data: Annotated[Path, Option(metavar="DIR", help="Holds the relay's key, lobbies and signed chains.")],
    public_host: Annotated[str, Option(metavar="NAME", help="The host to put in the relay's URL.")] = "",
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="A PEM certificate chain, for wss://.")
    ] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its key, if in another file.")] = None,
    retention_days: Annotated[float, Option(min=0, help="How long a finished match's log is kept.")] = 7,
    code_prefix: Annotated[str, Option(help="Begin every code so, to tell several relays apart.")] = "",
    limit: Annotated[
        list[str] | None, Option(metavar="NAME=N", help="Change a limit. May be repeated.")
    ] = None,
    quic: Quic = None,
) -> None:
    """Run a relay: lobbies, hole punching, carried packets and the signed chain."""
    import asyncio
    import contextlib
    import gc
    import ipaddress
    import json
    import logging
    import os
    import signal
    import sqlite3

    from meshnode.net.address import parse_address
    from meshnode.net.interfaces import local_hosts
    from meshnode.relayfallback.archive import Archive
    from meshnode.relayfallback.codes import parse_prefix
    from meshnode.relayfallback.limits import parse_limits
    from meshnode.relayfallback.server import Server, load_tls
    from meshnode.relayfallback.url import RelayUrl
    from meshnode.session.driver import run_loop
    from meshnode.session.keyfile import create_key, load_key

    async def serve() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop.set))
        server = Server(
            identity,
            address,
            archive,
            quic,
            limits=limits,
            prefix=prefix,
            retention_s=retention_days * 86_400,
        )
        try:
            await server.start(tls)
            url = RelayUrl("wss" if tls else "ws", host, server.port, identity.public, prefix)
            print(json.dumps({"url": str(url)}), flush=True)
            gc.freeze()
            await stop.wait()
        finally:
            await server.close()

    logging.basicConfig(format="meshnode: %(message)s")
    for name in ("quic", "aiohttp.server"):  # they log whatever a stranger gets wrong
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with refusing_bad_input():
        address, prefix, limits = parse_address(listen), parse_prefix(code_prefix), parse_limits(limit or [])
        tls = load_tls(tls_cert, tls_key)
        host = public_host.strip("[]") or address[0]
        with contextlib.suppress(ValueError):
            host = local_hosts()[0] if ipaddress.ip_address(host).is_unspecified else host
        if data.is_file():
            raise ValueError(f"{data}: --data needs a folder, and this is a file")
        os.umask(0o077)  # the databases hold join codes, addresses and payloads
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.closing(Archive(data)) as archive:
            key_file = data / "relay.key"
            identity = load_key(key_file) if key_file.exists() else create_key(key_file)
            try:
                run_loop(serve())
            except sqlite3.Error as error:
                raise ValueError(f"{data}: cannot use its databases: {error}") from None
