"""One player of a match under test, on sockets or in the simulator, and the check that players agree."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from meshnode.game.module import Game
from meshnode.game.planner import Tuning
from meshnode.game.reader import drawn_of, encode_input, messages_of
from meshnode.game.runner import Runner
from meshnode.game.session import Session
from meshnode.game.state import checksum
from meshnode.game.tick import Drawn, Message
from meshnode.game.verbs import Verbs
from meshnode.inputs import schema_for
from meshnode.ticks import stream
from meshnode.ticks.notices import Clock, Desync, Ended, GameEvent, Provisional, Seed, Snapshot, Started
from meshnode.trust.terms import Terms

MAX_OPENING_EVENTS = 10_000


class Player:
    """Gives a node a game's verbs, and keeps all that the node answers. `wake` follows every verb."""

    def __init__(
        self, engine: Verbs, terms: Terms, game: Any = None, wake: Callable[[], object] | None = None
    ) -> None:
        self.engine = engine
        self.terms = terms
        self.runner = None if game is None else Runner(Game.load(game), terms)
        self.started: Started | None = None
        self.ended: Ended | None = None
        self.tick = -1  # the newest final one
        self.ticks: list[stream.Tick] = []
        self.messages: list[Message] = []
        self.draws: list[Drawn] = []
        self.desyncs: list[Desync] = []
        self.notices: list[GameEvent] = []  # all but those that come with every tick
        self.checksums: dict[int, str] = {}  # of the state after each tick
        self.observers: list[Callable[[GameEvent], object]] = []
        self.session: Session | None = None  # after `predict`, once started
        self._tuning: Tuning | None = None
        self._opening: list[GameEvent] | None = [] if self.runner else None  # for a late `predict`
        self._wake = wake or (lambda: None)
        self._unsent: deque[bytes] = deque()

    @property
    def seat(self) -> int | None:
        return self.started.you if self.started else None

    @property
    def state(self) -> Any:
        return self._running().state

    @property
    def score(self) -> Any:
        return self._running().game.score(self.state)

    def input(
        self,
        controls: Mapping[str, Any] | None = None,
        commands: Sequence[Mapping[str, Any]] | None = None,
        *,
        payload: bytes | None = None,
        tick: int | None = None,
        local: int = 0,
    ) -> None:
        schema = schema_for(self.terms.settings.schema)
        encoded = encode_input(schema, controls, commands, payload, local)
        self._do(self.engine.input, encoded, tick)
        if self.session and tick is None:
            self.session.planner.give(encoded)

    def predict(self, **tuning: Any) -> None:
        """Also run the game with rollback, as `meshnode.play` does. Call `advance` for each frame."""
        self._running()
        if self._opening is None:
            raise ValueError("call predict once, before the match starts or in its first seconds")
        self._tuning, opening, self._opening = Tuning(**tuning), self._opening, None
        for event in opening:
            self._predict_from(event)

    def advance(self) -> Any:
        """The predicted state, or None before the start."""
        if self._tuning is None:
            raise ValueError("call predict first")
        state = self.session.advance() if self.session else None
        self._wake()
        return state

    def send(self, *messages: bytes) -> None:
        """What the node has no room for waits here, in order."""
        if not self._unsent:
            messages = messages[self.engine.send(messages) :]
        self._unsent += messages
        self._wake()

    def draw(self, id: str) -> None:
        self._do(self.engine.draw, id)

    def input_delay(self, ticks: int | None) -> None:
        self._do(self.engine.set_input_delay, ticks)

    def checksum(self, tick: int, value: str) -> None:
        self._do(self.engine.checksum, tick, value)

    def snapshot(self) -> None:
        """Offer the game's present state to late joiners."""
        if (data := self._running().snapshot()) is None:
            raise ValueError("the state holds something that a joiner could not rebuild")
        self._do(self.engine.snapshot, self.tick, data)

    def ready(self) -> None:
        self._do(self.engine.ready)

    def pause(self) -> None:
        self._do(self.engine.pause)

    def resume(self) -> None:
        self._do(self.engine.resume)

    def leave(self) -> None:
        self._do(self.engine.leave)

    def take(self, events: Iterable[GameEvent]) -> None:
        for event in events:
            self._keep(event)
            if self.runner and self.runner.feed(event):
                self.checksums[self.runner.tick] = checksum(self.runner.state)
            self._predict_from(event)
            for observer in self.observers:
                observer(event)
        if self._unsent and not self.ended and (taken := self.engine.send(list(self._unsent))):
            for _ in range(taken):
                self._unsent.popleft()
            self._wake()

    def _predict_from(self, event: GameEvent) -> None:
        if self.session:
            self.session.take(event)
        elif self._tuning and isinstance(event, Started):
            self.session = Session(self.engine, event, self._running().game, self._tuning)
        elif self._opening is not None:
            self._opening.append(event)
            if len(self._opening) > MAX_OPENING_EVENTS:
                self._opening = None

    def _keep(self, event: GameEvent) -> None:
        match event:
            case stream.Tick():
                self.ticks.append(event)
                self.tick = event.number
                return
            case stream.Messages():
                self.messages += messages_of(event)
                return
            case stream.Draw():
                self.draws.append(drawn_of(event))
                return
            case Clock() | Provisional() | Seed():
                return
            case Started():
                self.started = event
            case Snapshot():
                self.tick = event.tick
            case Desync():
                self.desyncs.append(event)
            case Ended():
                self.ended = event
        self.notices.append(event)

    def _do(self, verb: Callable[..., object], *arguments: object) -> None:
        verb(*arguments)
        self._wake()

    def _running(self) -> Runner:
        if self.runner is None:
            raise ValueError("there is no state without a game: pass game=")
        return self.runner


def assert_agreed(players: Iterable[Player]) -> None:
    """Raise AssertionError unless the players' streams have no gaps, and are equal wherever they overlap."""
    named = [
        (f"spectator {place}" if player.seat is None else f"player {player.seat}", player)
        for place, player in enumerate(players)
        if player.started
    ]
    if not named:
        raise AssertionError("no player has started, so there is nothing to agree on")
    for name, player in named:
        _assert_whole(name, player)
    views = [(name, _what_stands(player)) for name, player in named]
    for (name, view), (other_name, other) in combinations(views, 2):
        for what, mine in view.items():
            theirs = other[what]
            for key, value in mine.items():
                if theirs.get(key, value) != value:
                    raise AssertionError(
                        f"{name} and {other_name} differ at {what} {key}: {value!r} != {theirs[key]!r}"
                    )


def _assert_whole(name: str, player: Player) -> None:
    snapshot = next((each for each in player.notices if isinstance(each, Snapshot)), None)
    first_message = player.messages[0].index if snapshot and player.messages else 0
    for what, numbers, first in (
        ("tick", [tick.number for tick in player.ticks], snapshot.tick + 1 if snapshot else 0),
        ("message", [message.index for message in player.messages], first_message),
    ):
        for expected, number in enumerate(numbers, first):
            if number != expected:
                raise AssertionError(f"{name} was given {what} {number} in place of {what} {expected}")
    for desync in player.desyncs:
        raise AssertionError(f"{name} was told that players {desync.players} differ at tick {desync.tick}")


def _what_stands(player: Player) -> dict[str, dict[Any, Any]]:
    def stands(tick: int | None) -> bool:
        if player.ended is None or tick is None:
            return True
        return player.ended.last_tick is not None and tick <= player.ended.last_tick

    return {
        "tick": {tick.number: tick for tick in player.ticks if stands(tick.number)},
        "message": {message.index: message for message in player.messages if stands(message.tick)},
        "draw": {draw.id: draw for draw in player.draws if stands(draw.tick)},
        "the state after tick": {tick: value for tick, value in player.checksums.items() if stands(tick)},
    }
