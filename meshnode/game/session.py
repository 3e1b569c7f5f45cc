"""A game in a match: its verbs go to the node, and the node's events become frames. It does no I/O."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from meshnode.game import state as states
from meshnode.game.module import Game
from meshnode.game.planner import Planner, Tuning
from meshnode.game.reader import encode_input
from meshnode.game.requests import Advance, Checksum, Load, Request, Restore, Save
from meshnode.game.runner import check_schema
from meshnode.game.snapshot import read_snapshot, write_snapshot
from meshnode.game.verbs import FrameVerbs
from meshnode.inputs import schema_for
from meshnode.ticks.notices import MAX_SNAPSHOT_BYTES, Desync, Ended, GameEvent, Snapshot, Started, Status

SNAPSHOT_EVERY_S = 10
MAX_KEPT_STATES = 3600
MAX_KEPT_BYTES = 64 << 20


class Session:
    """With a game, call `advance` each frame. Without one, call `requests` and obey them."""

    def __init__(self, node: FrameVerbs, started: Started, game: Game | None, tuning: Tuning) -> None:
        terms = started.charter.genesis.terms
        if not terms.settings.tick_rate:
            raise ValueError("this session has no ticks (tick_rate is 0), so no game can be stepped")
        if game:
            check_schema(game, terms)
        self.started = started
        self.planner = Planner(terms, started.you, tuning)
        self.state: Any = game.init(len(terms.seats)) if game else None
        self.status: Status | None = None
        self.desyncs: list[Desync] = []
        self.ended: Ended | None = None
        self._node = node
        self._game = game
        self._schema = schema_for(terms.settings.schema)
        self._slots: dict[int, bytes] = {}
        self._kept: deque[tuple[int, bytes]] = deque()  # the states whose checksums were reported
        self._kept_bytes = 0
        self._snapshot_ticks = SNAPSHOT_EVERY_S * terms.settings.tick_rate
        self._snapshot_period = 0
        self._joined_state: Any = None

    @property
    def is_playing(self) -> bool:
        return self.started.you is not None and self.ended is None

    def encode(
        self,
        controls: Mapping[str, Any] | None = None,
        commands: Sequence[Mapping[str, Any]] | None = None,
        *,
        payload: bytes | None = None,
        local: int = 0,
    ) -> bytes:
        return encode_input(self._schema, controls, commands, payload, local)

    def give(self, payload: bytes) -> None:
        """An encoded input for the next tick."""
        if self.is_playing:
            self._node.input(payload)
            self.planner.give(payload)

    def take(self, event: GameEvent) -> None:
        if isinstance(event, Snapshot) and self._game:
            self._joined_state, self.planner.reader.seats = read_snapshot(self._game, event.data)
        elif isinstance(event, Status):
            self.status = event
        elif isinstance(event, Desync):
            self.desyncs.append(event)
        elif isinstance(event, Ended):
            self.ended = event
        self.planner.take(event)

    def requests(self) -> list[Request]:
        return self.planner.plan()

    def advance(self) -> Any:
        """Bring the state up to the present, and return it."""
        if self._game is None:
            raise ValueError("there is no game to step: pass one, or obey requests() yourself")
        for request in self.planner.plan():
            match request:
                case Advance():
                    self.state = self._game.step(self.state, request.tick)
                case Save():
                    self._slots[request.slot] = states.save(self.state)
                case Load():
                    self.state = states.load(self._slots[request.slot])
                case Checksum():
                    self._report(self._game, request)
                case Restore():
                    self.state = self._joined_state
                    self._snapshot_period = request.tick // self._snapshot_ticks
        return self.state

    def newest_checked(self) -> tuple[int, Any] | None:
        """The newest final tick whose checksum was reported, and a copy of the state after it."""
        return (self._kept[-1][0], states.load(self._kept[-1][1])) if self._kept else None

    def state_text(self, tick: int) -> bytes | None:
        """What was hashed for a recent final tick, as JSON."""
        return next((states.as_text(states.load(saved)) for at, saved in self._kept if at == tick), None)

    def _report(self, game: Game, request: Checksum) -> None:
        if not self.is_playing:
            return
        saved = self._slots[request.slot]
        state = states.load(saved)
        self._node.checksum(request.tick, states.checksum(state))
        self._kept.append((request.tick, saved))
        self._kept_bytes += len(saved)
        while len(self._kept) > MAX_KEPT_STATES or self._kept_bytes > MAX_KEPT_BYTES:
            self._kept_bytes -= len(self._kept.popleft()[1])
        if (period := request.tick // self._snapshot_ticks) > self._snapshot_period:
            self._snapshot_period = period
            data = write_snapshot(game, state, request.seats)
            if data is not None and len(data) <= MAX_SNAPSHOT_BYTES:
                self._node.snapshot(request.tick, data)
