"""A node's events written by hand, and a game that is sensitive to all that a tick holds."""

from types import SimpleNamespace
from zlib import crc32

from meshnode.game import Game, Runner
from meshnode.game.planner import Tuning
from meshnode.game.session import Session
from meshnode.ticks.notices import Clock, Provisional, Seed, Started
from meshnode.ticks.records import FRESH, MISSING, TickRecord
from meshnode.ticks.stream import Stream, carries_span_key
from meshnode.trust.checkpoint import Charter
from meshnode.trust.terms import Genesis, Settings, Terms

SCHEMA = {
    "controls": [
        {"name": "run", "type": "bool", "hint": "momentary"},
        {"name": "crouch", "type": "bool", "hint": "toggle"},
        {"name": "aim", "type": "int8", "hint": "axis"},
    ],
    "commands": [{"name": "cast", "args": [{"name": "spell", "type": "uint16"}]}],
}


def game_of(step, init=lambda players: [], schema=SCHEMA, **more):
    return Game(SimpleNamespace(init=init, step=step, SCHEMA=schema, **more))


def logging_game(look):
    """Its state is what `look` saw in each tick."""
    return game_of(lambda log, tick: [*log, look(tick)])


def digest_step(digest, tick):
    seen = [(each.present, each.payload) for each in tick.inputs], tick.joined, tick.left, tick.messages
    digest = crc32(repr((seen, tick.draws, tick.random.next_u32())).encode(), digest)
    actors = [each for each in tick.inputs if each.commands]
    for each in actors:
        for place in range(len(each.commands)):
            tick.once(("once", tick.number, each.player, place))
            tick.when_final(("final", tick.number, each.player, place))
    if len(actors) > 1:
        digest = crc32(bytes(tick.order), digest)
    if actors and actors[0].player == 0 and tick.is_final:
        digest ^= 1
    return digest


def digest_game(schema=SCHEMA):
    return game_of(digest_step, lambda players: players, schema)


class Script:
    """Plays the node for one session, and for a plain runner beside it."""

    def __init__(self, game, players=2, late=0, seat=0, stepped=True, **tuning):
        self.game = game
        seats = tuple(bytes([index]) * 33 for index in range(players + late))
        self.terms = Terms(Settings(schema=game.schema_json, open_seats=2), seats, players)
        genesis = Genesis(self.terms, (b"",) * players)
        self.started = Started(Charter(genesis, ()), seat, seats, "mesh", 0)
        self.stream = Stream.start(genesis)
        self.session = Session(self, self.started, game if stepped else None, Tuning(**tuning))
        self.planner = self.session.planner
        self.plain = Runner(game, self.terms)
        self.checksums, self.snapshots, self.effects, self.events = {}, {}, [], [self.started]
        self._seeded = 0
        self._seed()

    def input(self, payload, tick=None):
        pass

    def checksum(self, tick, value):
        assert tick not in self.checksums
        self.checksums[tick] = value

    def snapshot(self, tick, data):
        self.snapshots[tick] = data

    def tell(self, event):
        self.events.append(event)
        self.session.take(event)
        self.plain.feed(event)

    def clock(self, next_tick, input_delay=0):
        self.tell(Clock(next_tick, 0, input_delay))

    def hear(self, tick, seat, given, status=FRESH):
        self.tell(Provisional(tick, seat, status, self.encode(given)))

    def close(self, *inputs, order=None, joined=(), left=(), status=FRESH):
        """The next final tick. An input is controls, a payload, or None if it is missing."""
        players = sorted({*self.stream.point.players, *joined} - set(left))
        inputs = inputs or [{}] * len(players)
        number = self.stream.point.ticks
        record = TickRecord(
            bytes(MISSING if given is None else status for given in inputs),
            tuple(self.encode(given or {}) for given in inputs),
            tuple(order or players),
            tuple(joined),
            tuple(left),
            number.to_bytes(16) if carries_span_key(number, 60) else b"",
        )
        self.tell(self.stream.append(record))
        self._seed()

    def frame(self):
        state = self.session.advance()
        self.effects += self.planner.effects()
        return state

    def encode(self, given):
        if isinstance(given, bytes):
            return given
        controls = {name: value for name, value in given.items() if name != "cast"}
        casts = [{"name": "cast", "args": {"spell": given["cast"]}}] if "cast" in given else []
        return self.game.schema.encode(controls, casts) if given else b""

    def _seed(self):
        while self._seeded < self.stream.point.ticks + 60:
            self.tell(Seed(self._seeded, self.stream.seed(self._seeded)))
            self._seeded += 1
