"""A game stepped by final ticks alone: the reference that every other way of running it must equal."""

from typing import Any

from meshnode.game.errors import GameError
from meshnode.game.module import Game
from meshnode.game.reader import Reader
from meshnode.game.snapshot import read_snapshot, write_snapshot
from meshnode.game.tick import Tick
from meshnode.ticks.notices import Snapshot
from meshnode.trust.terms import Terms


def check_schema(game: Game, terms: Terms) -> None:
    if game.schema_json and game.schema_json != terms.settings.schema:
        raise GameError(f"the SCHEMA of {game.name} is not the schema that this match is played with")


class Runner:
    def __init__(self, game: Game, terms: Terms) -> None:
        check_schema(game, terms)
        self.game = game
        self.state: Any = game.init(len(terms.seats))
        self.tick = -1  # the last one stepped
        self.effects: list[Any] = []  # of that tick
        self._reader = Reader(terms)

    def feed(self, event: object) -> bool:
        """Take any event of a node's. True if it was a tick."""
        if isinstance(event, Snapshot):
            self.state, self._reader.seats = read_snapshot(self.game, event.data)
            self.tick = event.tick
        facts = self._reader.read(event)
        if facts is None:
            return False
        tick = Tick(facts)
        self.state = self.game.step(self.state, tick)
        self.tick, self.effects = facts.number, tick.effects + tick.final_effects
        return True

    def snapshot(self) -> bytes | None:
        return write_snapshot(self.game, self.state, self._reader.seats)
