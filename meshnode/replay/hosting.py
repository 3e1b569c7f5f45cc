"""Running the service until it is interrupted."""

import json
import socket
import webbrowser
from contextlib import closing
from pathlib import Path
from threading import Thread

from aiohttp import web

from meshnode.game import Game
from meshnode.replay.service import Service
from meshnode.replay.store import Store
from meshnode.replay.verdict import Verdict
from meshnode.replay.workers import Workers

SHUTDOWN_SECONDS = 2


def serve_scores(game: Game, workers: Workers, address: tuple[str, int], database: Path) -> None:
    with _listen(address) as listener, closing(Store(database, game.name)) as store:
        _run(Service(store, workers, game, is_public=True), listener, "", open_browser=False)


def serve_one(
    game: Game,
    workers: Workers,
    address: tuple[str, int],
    file: bytes,
    verdict: Verdict,
    *,
    open_browser: bool,
) -> None:
    with _listen(address) as listener, closing(Store(":memory:", game.name)) as store:
        page = f"/replays/{store.add(file, verdict)}"
        _run(Service(store, workers, game, is_public=False), listener, page, open_browser=open_browser)


def _listen(address: tuple[str, int]) -> socket.socket:
    return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)


def _run(service: Service, listener: socket.socket, page: str, *, open_browser: bool) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}{page}"

    def announce(_banner: str) -> None:
        print(json.dumps({"url": url}), flush=True)
        if open_browser:  # which may not return until the browser closes
            Thread(target=webbrowser.open, args=[url], daemon=True).start()

    web.run_app(
        service.app(), sock=listener, print=announce, shutdown_timeout=SHUTDOWN_SECONDS, access_log=None
    )
