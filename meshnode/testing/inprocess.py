"""Real nodes on real sockets, all in this process, with the verbs of `meshnode.sim.Match`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from meshnode.game import Game
from meshnode.game.player import Player, assert_agreed
from meshnode.inputs import Schema
from meshnode.net.udp import Impairment
from meshnode.session.driver import Driver
from meshnode.session.files import read_session
from meshnode.session.keyfile import load_key
from meshnode.session.opening import open_file
from meshnode.testing.folder import SessionFolder, write_session
from meshnode.ticks.notices import GameEvent

TIMEOUT_S = 60.0


class Cluster:
    def __init__(self, files: SessionFolder, game: Game | None, impairment: Impairment | None) -> None:
        self._file = read_session(files.session)
        self._identities = [load_key(key) for key in files.keys]
        self._game, self._impairment = game, impairment
        self._players: dict[int, Player] = {}
        self._earlier_lives: list[Player] = []
        self._drivers: dict[int, Driver] = {}
        self._changed = asyncio.Event()

    def __getitem__(self, index: int) -> Player:
        return self._players[index]

    def __iter__(self) -> Iterator[Player]:
        return (self._players[index] for index in sorted(self._players))

    def __len__(self) -> int:
        return len(self._players)

    @property
    def live(self) -> list[Player]:
        """Those who were not killed, and whose match has not ended."""
        return [self[index] for index in sorted(self._drivers) if not self[index].ended]

    async def join(self, index: int) -> Player:
        """Start a late player or a spectator, or restart a player with nothing but its key."""
        self.kill(index)
        opening = open_file(self._file, self._identities[index], impairment=self._impairment)
        engine, transport = await opening.match()

        def deliver(events: list[GameEvent]) -> None:
            player.take(events)
            if events:
                self._changed.set()

        self._drivers[index] = driver = Driver(engine, transport, deliver)
        driver.finished.add_done_callback(lambda _: self._changed.set())
        if index in self._players:
            self._earlier_lives.append(self[index])
        self._players[index] = player = Player(engine, opening.terms, self._game, driver.wake)
        return player

    restart = join

    def kill(self, index: int) -> None:
        """Stop a node with no word to its peers, as in a crash."""
        if driver := self._drivers.pop(index, None):
            driver.stop()
            driver.transport.abort()

    async def run_until(
        self,
        until: Callable[[], object] | None = None,
        *,
        tick: int | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        """Wait until `until()` is true and every live node has `tick`. Raises TimeoutError."""

        def is_reached() -> bool:
            for driver in self._drivers.values():
                if driver.finished.done():
                    driver.finished.result()  # raises what the game raised
            has_tick = tick is None or min((player.tick for player in self.live), default=-1) >= tick
            return has_tick and (until is None or bool(until()))

        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not is_reached() and self.live:
                    self._changed.clear()
                    await self._changed.wait()
        if not is_reached():
            fates = {
                index: player.ended or f"at tick {player.tick}" for index, player in self._players.items()
            }
            raise TimeoutError(f"the match did not get there: {fates}")

    async def run_for(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self.run_until()

    def assert_agreed(self) -> None:
        assert_agreed([*self, *self._earlier_lives])


@asynccontextmanager
async def cluster(
    players: int,
    game: Any = None,
    *,
    schema: Any = None,
    delay_ms: float = 0,
    jitter_ms: float = 0,
    loss: float = 0,
    **session: Any,
) -> AsyncIterator[Cluster]:
    """A started match. `session` takes `late_players`, `spectators` and the settings of a session file."""
    loaded = None if game is None else Game.load(game)
    if schema is not None:
        session["schema"] = (schema if isinstance(schema, Schema) else Schema.parse(schema)).json
    elif loaded:
        session["schema"] = loaded.schema_json
    is_impaired = delay_ms or jitter_ms or loss
    impairment = Impairment(lag_ms=delay_ms, jitter_ms=jitter_ms, loss=loss) if is_impaired else None
    with TemporaryDirectory(prefix="meshnode-") as folder:
        match = Cluster(write_session(Path(folder), players, **session), loaded, impairment)
    try:
        for index in range(players):
            await match.join(index)
        await match.run_until(lambda: all(player.started for player in match))
        yield match
    finally:
        for index in list(match._drivers):
            match.kill(index)
