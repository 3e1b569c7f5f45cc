"""The score service and the player page, over HTTP. Links are relative, so a proxy can mount it anywhere."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from meshnode.game import Game, view
from meshnode.replay import ReplayError
from meshnode.replay.film import REEL_FRAMES, Film
from meshnode.replay.scores import Claim, decode_claim
from meshnode.replay.store import MAX_DATABASE_BYTES, Store
from meshnode.replay.verdict import refusal
from meshnode.replay.workers import Busy, Workers

MAX_UPLOADS = 32
UPLOAD_SECONDS = 60
FILM_CACHE_BYTES = 256 << 20
CACHED_FILMS = 256

_PAGES = Path(__file__).with_name("pages")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_ASSET_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


@web.middleware
async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except Refused as error:
        response = _json(refusal(str(error)), error.status)
    except ReplayError as error:
        response = _json(refusal(str(error)), 503 if isinstance(error, Busy) else 422)
    response.headers.update(_HEADERS)
    return response


def _asset(name: str) -> web.Response:
    path = _PAGES / name
    return web.Response(body=path.read_bytes(), content_type=_ASSET_TYPES[path.suffix], charset="utf-8")


class Service:
    def __init__(self, store: Store, workers: Workers, game: Game, *, is_public: bool) -> None:
        """Unless `is_public`, it takes no uploads, and shows only recordings whose id one knows."""
        self._store = store
        self._workers = workers
        self._game = game
        self._is_public = is_public
        self._films: dict[str, asyncio.Task[Film]] = {}  # least recently watched first
        self._uploads = 0

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_answer], client_max_size=self._workers.limits.upload_bytes + 1)
        app.router.add_get(r"/assets/{name:(style\.css|(common|player|scores)\.js)}", self._get_asset)
        app.router.add_get("/replays/{id}", self._get_page)
        app.router.add_get("/replays/{id}/verdict", self._get_verdict)
        app.router.add_get("/replays/{id}/file", self._get_file)
        app.router.add_get("/replays/{id}/film", self._get_film)
        app.router.add_get("/replays/{id}/film/{reel:[0-9]{1,6}}", self._get_reel)
        if self._is_public:
            app.router.add_get("/", self._get_index)
            app.router.add_get("/scores", self._get_scores)
            app.router.add_post("/replays", self._post_replay)
        return app

    async def _post_replay(self, request: web.Request) -> web.Response:
        claim = _claim_of(request)
        if self._uploads >= MAX_UPLOADS:
            raise Busy(f"the limit of {MAX_UPLOADS} uploads at once is reached; try again soon")
        self._uploads += 1
        try:
            recording = await self._read_upload(request)
            verdict = await self._workers.verify(recording, claim)
            if not verdict.valid:
                return _json(verdict, 422)
            id = await asyncio.to_thread(self._store.add, recording, verdict)
        except sqlite3.Error as error:
            raise Refused(
                507, f"it cannot be stored (the limit is {MAX_DATABASE_BYTES >> 30} GiB): {error}"
            ) from None
        finally:
            self._uploads -= 1
        return _json({"id": id, "url": f"replays/{id}", **msgspec.to_builtins(verdict)}, 201)

    async def _read_upload(self, request: web.Request) -> bytes:
        limit = self._workers.limits.upload_bytes
        too_large = Refused(413, f"an upload is limited to {limit:,} bytes")
        if (request.content_length or 0) > limit:
            raise too_large
        try:
            return await asyncio.wait_for(request.read(), UPLOAD_SECONDS)
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except TimeoutError:
            raise Refused(408, f"an upload is limited to {UPLOAD_SECONDS} s") from None

    async def _get_index(self, request: web.Request) -> web.Response:
        return _asset("scores.html")

    async def _get_asset(self, request: web.Request) -> web.Response:
        return _asset(request.match_info["name"])

    async def _get_scores(self, request: web.Request) -> web.Response:
        return _json({"game": self._game.name, "scores": await asyncio.to_thread(self._store.scores)})

    async def _get_page(self, request: web.Request) -> web.Response:
        await self._find(self._store.verdict, request)
        return _asset("player.html")

    async def _get_verdict(self, request: web.Request) -> web.Response:
        game = {"game": self._game.name, "has_view": hasattr(self._game.module, "view")}
        page = {"has_scores": self._is_public, "seat_colors": view.SEAT_COLORS}
        return _json({**game, **page, **await self._find(self._store.verdict, request)})

    async def _get_file(self, request: web.Request) -> web.Response:
        recording = await self._find(self._store.recording, request)
        return web.Response(body=recording, content_type="application/octet-stream")

    async def _get_film(self, request: web.Request) -> web.Response:
        film = await self._film(request)
        canvas = {"width": view.WIDTH, "height": view.HEIGHT, "background": view.BACKGROUND}
        shape = {"stride": film.stride, "frames": film.frames, "reel_frames": REEL_FRAMES}
        return _json({**canvas, **shape})

    async def _get_reel(self, request: web.Request) -> web.Response:
        reels, index = (await self._film(request)).reels, int(request.match_info["reel"])
        if index >= len(reels):
            raise Refused(404, f"the film has {len(reels)} reels")
        return web.Response(
            body=reels[index], content_type="application/json", headers={"Content-Encoding": "gzip"}
        )

    async def _find(self, look_up: Callable[[str], Any], request: web.Request) -> Any:
        found = await asyncio.to_thread(look_up, request.match_info["id"])
        if found is None:
            raise Refused(404, "no recording has this id")
        return found

    async def _film(self, request: web.Request) -> Film:
        """Films are many times the size of their recordings, so they are made on demand and not stored."""
        id = request.match_info["id"]
        if id not in self._films:
            recording = await self._find(self._store.recording, request)
            if id not in self._films:
                self._films[id] = asyncio.create_task(self._workers.shoot(recording))
        task = self._films[id] = self._films.pop(id)
        try:
            return await asyncio.shield(task)
        except ReplayError:
            self._films.pop(id, None)  # the next try may find the machine less busy
            raise
        finally:
            self._trim_films()

    def _trim_films(self) -> None:
        sizes = {
            id: task.result().size_bytes
            for id, task in self._films.items()
            if task.done() and not task.cancelled() and not task.exception()
        }
        while len(sizes) > CACHED_FILMS or sum(sizes.values()) > FILM_CACHE_BYTES:
            oldest = next(iter(sizes))
            del sizes[oldest], self._films[oldest]


def _claim_of(request: web.Request) -> Claim | None:
    try:
        score = decode_claim(request.query.get("score", ""))
        tick = msgspec.json.decode(request.query.get("tick", "null"), type=int | None)
    except ReplayError as error:
        raise Refused(400, str(error)) from None
    except ValueError:
        raise Refused(400, "tick must be a whole number") from None
    return None if score is None else Claim(score, tick)
