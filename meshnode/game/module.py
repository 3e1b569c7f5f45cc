"""A game: a module with `init` and `step`, and perhaps `score`, `view`, `bot` and `SCHEMA`."""

import importlib
import random
import sys
import traceback
from collections.abc import Callable, Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from meshnode.game.errors import GameError
from meshnode.game.tick import Tick
from meshnode.game.view import Shape
from meshnode.inputs import Schema, SchemaError

SAMPLES = ("horse_race", "ants", "arena")

_loads = count()


class Game:
    def __init__(self, module: Any) -> None:
        self.module = module
        file = getattr(module, "__file__", None)
        self.path = Path(file).absolute() if file else None
        self.name: str = self.path.stem if self.path else getattr(module, "__name__", "game")
        for signature in ("init(players)", "step(state, tick)"):
            if not callable(getattr(module, signature.partition("(")[0], None)):
                raise GameError(f"{file or self.name}: a game needs a function {signature}")
        self.init: Callable[[int], Any] = module.init
        self._step: Callable[[Any, Tick], Any] = module.step
        self.schema = self._read_schema(getattr(module, "SCHEMA", None))
        self.schema_json = self.schema.json if self.schema else ""

    @classmethod
    def load(cls, source: Any) -> "Game":
        """From a module, a file's path, or a sample's name."""
        if isinstance(source, Game):
            return source
        if not isinstance(source, str | PathLike):
            return cls(source)
        if str(source) in SAMPLES:
            return cls(importlib.import_module(f"meshnode.games.{source}"))
        return cls(_running_program(Path(source)) or _run_file(Path(source)))

    def step(self, state: Any, tick: Tick) -> Any:
        result = self._step(state, tick)
        if result is None and state is not None:
            raise GameError(f"{self.name}: step returned None at tick {tick.number}; return the state")
        return result

    def score(self, state: Any) -> Any:
        """As plain JSON values; None if the game keeps no score."""
        if not hasattr(self.module, "score"):
            return None
        score = self.module.score(state)
        try:
            return msgspec.json.decode(msgspec.json.encode(score, order="deterministic"))
        except TypeError as error:
            raise GameError(f"{self.name}: the score cannot be written as JSON: {error}") from None

    def view(self, state: Any) -> list[dict[str, Any]]:
        """Checked shapes, as JSON objects with every field filled in."""
        drawn = list(self.module.view(state)) if hasattr(self.module, "view") else []
        try:
            shapes = msgspec.convert(msgspec.to_builtins(drawn), list[Shape])
        except (TypeError, msgspec.ValidationError) as error:
            raise GameError(f"{self.name}: view must return a list of shapes: {error}") from None
        return list(msgspec.to_builtins(shapes))

    def bot(self, state: Any, seat: int, rng: random.Random) -> dict[str, Any]:
        """The arguments of one `input`: from the game's own bot, or else at random."""
        if hasattr(self.module, "bot"):
            return dict(self.module.bot(state, seat, rng))
        from meshnode.inputs.traces import random_input

        return dict(random_input(self.schema, rng)) if self.schema else {"payload": b""}

    def classes(self) -> dict[str, type]:
        """What a snapshot may hold: classes that the module names, defined beside it or by this package."""
        names = vars(self.module).values()
        inner = [each for module in names if self.is_own(module) for each in vars(module).values()]
        return {
            each.__qualname__: each
            for each in (*inner, *names)
            if isinstance(each, type) and self.is_own(sys.modules.get(each.__module__))
        }

    def is_own(self, module: object) -> bool:
        if not isinstance(module, ModuleType):
            return False
        if module is self.module or module.__name__ in ("meshnode.game.sources", "meshnode.game.hidden"):
            return True
        file = getattr(module, "__file__", None)
        return bool(file and self.path and Path(file).parent == self.path.parent)

    def _read_schema(self, declared: object) -> Schema | None:
        try:
            if declared is None or isinstance(declared, Schema):
                return declared
            if isinstance(declared, Mapping) or str(declared).lstrip().startswith("{"):
                return Schema.parse(declared if isinstance(declared, Mapping) else str(declared))
            return Schema.load((self.path.parent if self.path else Path()) / str(declared))
        except SchemaError as error:
            raise GameError(f"{self.path or self.name}: SCHEMA: {error}") from None


def describe(error: BaseException, path: Path | None) -> str:
    """An exception of a game's, with the innermost line of the game's own file."""
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _running_program(path: Path) -> ModuleType | None:
    """A second copy of a program that names its own file would have classes that its loop does not know."""
    program = sys.modules["__main__"]
    file = getattr(program, "__file__", None)
    return program if file and Path(file).resolve() == path.resolve() else None


def _run_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise GameError(
            f"{path}: {error.strerror}. A game is a .py file or one of {', '.join(SAMPLES)}"
        ) from None
    file = path.absolute()
    module = ModuleType(f"meshnode_game_{next(_loads)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # pickle and dataclasses look classes up by their module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise GameError(f"{path}: {describe(error, file)}") from error
    return module
