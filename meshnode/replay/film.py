"""A recording as the page shows it: the game's `view` and score, frame by frame, in compressed reels."""

import gzip
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from meshnode.game import Game
from meshnode.replay import ReplayError
from meshnode.replay.playback import blaming, steps
from meshnode.replay.recording import Recording

MAX_FRAMES = 18_000  # five minutes at 60 Hz; a longer match shows every second tick, or third, and so on
REEL_FRAMES = 120
MAX_FILM_BYTES = 64 << 20


class Film(Struct):
    """Frame i shows the game after i * stride ticks, and the last frame shows the end."""

    stride: int
    frames: int
    reels: list[bytes]  # each a gzipped JSON list of REEL_FRAMES frames

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self.reels))


def shoot(recording: Recording, game: Game) -> Film:
    recording.check()
    ticks = recording.stream.point.ticks
    film = Film(stride=max(1, -(-ticks // MAX_FRAMES)), frames=0, reels=[])

    def frames() -> Iterator[dict[str, Any]]:
        for done, runner in enumerate(steps(recording, game)):
            if done % film.stride == 0 or done == ticks:
                yield {"shapes": game.view(runner.state), "score": game.score(runner.state)}

    with blaming(game, recording):
        remaining = frames()
        while reel := list(islice(remaining, REEL_FRAMES)):
            film.frames += len(reel)
            film.reels.append(gzip.compress(msgspec.json.encode(reel), compresslevel=3))
            if film.size_bytes > MAX_FILM_BYTES:
                raise ReplayError(f"its pictures come to more than the limit of {MAX_FILM_BYTES >> 20} MiB")
    return film
