"""One run of a game over a made-up match, in a process of its own: `python -m ...trial ASKED ANSWER`."""

import random
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Literal

import msgspec
from msgspec import Struct

from meshnode.game import state as states
from meshnode.game.errors import GameError
from meshnode.game.module import Game, describe
from meshnode.game.reader import Reader, encode_input
from meshnode.game.synctest.tripwires import ADVICE, watching
from meshnode.game.tick import Facts, Tick
from meshnode.ticks.records import FRESH, MISSING, TickRecord
from meshnode.ticks.stream import SPAN_KEY_BYTES, Stream, carries_span_key
from meshnode.trust.identity import KEY_BYTES
from meshnode.trust.terms import Genesis, Settings, Terms

ROLLBACK_TICKS = 3
MISSING_SHARE = 0.02
CLOCK_SHIFT_S = 123_456_789


class Asked(Struct):
    kind: Literal["record", "repeat", "rollback"]
    game: str
    players: int
    ticks: int
    seed: int
    records: list[TickRecord] = []  # of the recorded run
    checksums: list[str] = []  # of its states: the initial one, then one after each tick, then its score


class Fault(Struct):
    tick: int  # -1 is init
    cause: str  # empty for a difference that only a comparison of runs can explain


class Answer(Struct):
    fault: Fault | None = None
    refusal: str = ""  # the file is no game
    records: list[TickRecord] = []
    checksums: list[str] = []
    touched_on_import: list[tuple[str, str]] = []


class _Faulty(Exception):
    pass


class Trial:
    def __init__(self, asked: Asked, game: Game, answer: Answer) -> None:
        self._asked, self._game, self._answer = asked, game, answer
        self.tick = -1
        seats = tuple(bytes([seat]) * KEY_BYTES for seat in range(asked.players))
        terms = Terms(Settings(name=str(asked.seed), schema=game.schema_json), seats, asked.players)
        self._stream = Stream.start(Genesis(terms, (b"",) * asked.players))
        self._reader = Reader(terms)

    def record(self) -> None:
        """Invent the inputs, and watch what the game touches."""
        game, rng = self._game, random.Random(self._asked.seed)
        with self._watched():
            state = game.init(self._asked.players)
        self._answer.checksums.append(states.checksum(state))
        for self.tick in range(self._asked.ticks):  # noqa: B020
            self._answer.records.append(self._invent(states.load(states.save(state)), rng))
            tick = Tick(self._facts(self._answer.records[-1]))
            with self._watched():
                state = game.step(state, tick)
            self._answer.checksums.append(states.checksum(state))
        with self._watched():
            score = game.score(state)
        self._answer.checksums.append(states.checksum(score))

    def repeat(self) -> None:
        state = self._game.init(self._asked.players)
        self._expect(state, self.tick)
        for self.tick, record in enumerate(self._asked.records):  # noqa: B020
            state = self._game.step(state, Tick(self._facts(record)))
            self._expect(state, self.tick)
        self._expect(self._game.score(state), self.tick + 1)

    def rollback(self) -> None:
        """Mispredict each tick, run it, and then go back a few ticks and run them again."""
        saved = states.save(self._game.init(self._asked.players))
        globals_at_first = _globals(self._game)
        recent: deque[tuple[bytes, Facts]] = deque(maxlen=ROLLBACK_TICKS)
        for self.tick, record in enumerate(self._asked.records):  # noqa: B020
            facts = self._facts(record)
            if recent:
                guess = msgspec.structs.replace(facts, inputs=recent[-1][1].inputs, final=False)
                self._game.step(states.load(saved), Tick(guess))
            recent.append((saved, facts))
            saved = states.save(self._game.step(states.load(saved), Tick(facts)))
            if not self._matches(states.load(saved), self.tick):
                raise _Faulty(self._explain(*recent[-1], globals_at_first))
            state = states.load(recent[0][0])
            for before, again in recent:
                state = self._game.step(state, Tick(again, is_resimulating=True))
                if not self._matches(state, again.number):
                    raise _Faulty(self._explain(before, again, globals_at_first))

    def _explain(self, before: bytes, facts: Facts, globals_at_first: dict[str, str]) -> str:
        def rerun(is_resimulating: bool) -> str:
            return states.checksum(self._game.step(states.load(before), Tick(facts, is_resimulating)))

        changed = [
            name for name, value in _globals(self._game).items() if globals_at_first.get(name) != value
        ]
        first, again, third, fourth = rerun(False), rerun(True), rerun(False), rerun(True)
        if first == third == self._asked.checksums[facts.number + 1] and again == fourth != first:
            return "the state depends on tick.is_resimulating. Use that only for sounds and the like."
        if changed:
            return f"hidden global state ({', '.join(changed)}) changes the result. Keep it in the state."
        if first != third:
            return (
                "the same step gives different results: hidden global state, or the set order of objects "
                "that hash by address. Keep all that changes in the state, and sort sets before looping."
            )
        return (
            "a copy of the state acts differently: set order, object identity (`is`, `id`) or hidden global "
            "state. Loop over sorted(...), and compare with ==."
        )

    def _invent(self, state: Any, rng: random.Random) -> TickRecord:
        game, seats = self._game, list(range(self._asked.players))
        statuses, payloads = bytearray(len(seats)), [b""] * len(seats)
        for seat in seats if game.schema or hasattr(game.module, "bot") else ():
            statuses[seat] = MISSING if rng.random() < MISSING_SHARE else FRESH
            if statuses[seat] == FRESH:
                given = game.bot(state, seat, rng)
                parts = given.get("controls"), given.get("commands"), given.get("payload")
                payloads[seat] = encode_input(game.schema, *parts, given.get("local", 0))
        rng.shuffle(seats)
        key = rng.randbytes(SPAN_KEY_BYTES) if carries_span_key(self.tick, self._stream.tick_rate) else b""
        return TickRecord(bytes(statuses), tuple(payloads), tuple(seats), span_key=key)

    def _facts(self, record: TickRecord) -> Facts:
        facts = self._reader.read(self._stream.append(record))
        assert facts
        return facts

    def _matches(self, state: Any, tick: int) -> bool:
        return states.checksum(state) == self._asked.checksums[tick + 1]

    def _expect(self, state: Any, tick: int) -> None:
        if not self._matches(state, tick):
            raise _Faulty("")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        with watching(self._game.path or Path()) as tripped:
            yield
        for cause, call in tripped:
            raise _Faulty(f"the game uses {cause}: {call}. {ADVICE[cause]}")


def _globals(game: Game) -> dict[str, str]:
    """A fingerprint of each place outside the state where the game's own modules can keep things."""
    names = vars(game.module)
    held = dict(names)
    for name, value in names.items():
        is_own_class = isinstance(value, type) and value.__module__ == names["__name__"]
        if is_own_class or (isinstance(value, ModuleType) and game.is_own(value)):
            held |= {f"{name}.{inner}": each for inner, each in vars(value).items() if "__" not in inner}
        elif isinstance(value, FunctionType):
            held[name] = (value.__defaults__, vars(value), [c.cell_contents for c in value.__closure__ or ()])
    return {name: _fingerprint(value) for name, value in held.items() if not name.startswith("__")}


def _fingerprint(value: Any) -> str:
    try:
        return states.checksum(value)
    except Exception:  # a global can be anything
        return repr(value)


def _shift_the_clock() -> None:
    """Or a time that was read on import could be the same in two runs."""
    real_ns = time.time_ns
    time.time_ns = lambda: real_ns() + CLOCK_SHIFT_S * 10**9
    time.time = lambda: time.time_ns() / 1e9


def run(asked: Asked) -> Answer:
    answer = Answer()
    if asked.kind == "repeat":
        _shift_the_clock()
    try:
        if asked.kind == "record":
            with watching(Path(asked.game).absolute()) as answer.touched_on_import:
                game = Game.load(asked.game)
        else:
            game = Game.load(asked.game)
    except GameError as error:
        return Answer(refusal=str(error))
    trial = Trial(asked, game, answer)
    try:
        getattr(trial, asked.kind)()
    except (_Faulty, GameError) as error:
        answer.fault = Fault(trial.tick, str(error))
    except (Exception, SystemExit) as error:
        answer.fault = Fault(trial.tick, f"the game raised {describe(error, game.path)}")
    return answer


if __name__ == "__main__":
    asked_file, answer_file = map(Path, sys.argv[1:])
    del sys.argv[1:]
    answer_file.write_bytes(
        msgspec.json.encode(run(msgspec.json.decode(asked_file.read_bytes(), type=Asked)))
    )
