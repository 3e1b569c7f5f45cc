"""The tick that a game's `step` is given."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from msgspec import Struct

from meshnode.game.random import Random
from meshnode.ticks.records import REPEATED, STATUS_NAMES


class Values(dict[str, Any]):
    """Controls or arguments by name. It lists only what was set; `values[name]` gives zero for the rest."""

    __slots__ = ("zeros",)

    def __init__(self, values: Mapping[str, Any], zeros: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.zeros = zeros

    def __missing__(self, name: str) -> Any:
        return self.zeros[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (dict(self), self.zeros)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("an input is shared between ticks, so change a copy of it: dict(controls)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class Command(NamedTuple):
    name: str
    args: Values


class Local(NamedTuple):
    """What one of the people at a seat's machine did."""

    controls: Values
    commands: tuple[Command, ...]


class Input:
    """What a seat did in a tick. `controls` and `commands` are those of its first local player."""

    __slots__ = ("_locals", "code", "commands", "controls", "payload", "player", "present", "status_was_read")

    def __init__(self, player: int, present: bool, code: int, payload: bytes, locals: Mapping[int, Local]):
        self.player = player
        self.present = present
        self.payload = payload
        self.controls, self.commands = locals[0]
        self.code = code
        self.status_was_read = False
        self._locals = locals

    @property
    def status(self) -> str:
        self.status_was_read = True
        return STATUS_NAMES[self.code]

    @property
    def is_duplicate(self) -> bool:
        """The game gave nothing new, as when it draws fewer frames than there are ticks."""
        self.status_was_read = True
        return self.code == REPEATED

    def local(self, index: int) -> Local:
        return self._locals.get(index) or Local(Values({}, self.controls.zeros), ())

    def __reduce__(self) -> tuple[Any, ...]:
        self.status_was_read = True  # the status is now part of some state
        return Input, (self.player, self.present, self.code, self.payload, self._locals)

    def __repr__(self) -> str:
        return f"Input({self.player}, {STATUS_NAMES[self.code]}, {self.controls}, {self.commands})"


class Message(Struct, frozen=True, gc=False):
    sender: int
    data: bytes
    index: int
    tick: int | None
    time_ns: int


class Drawn(Struct, frozen=True, gc=False):
    id: str
    sender: int
    value: bytes
    tick: int | None

    @property
    def random(self) -> Random:
        """A new generator seeded by the value: keep it to take several numbers."""
        return Random(self.value)


class Facts(Struct, gc=False):
    """All that one step depends on, whether agreed or guessed. It never changes."""

    number: int
    time_ns: int
    seed: bytes
    inputs: tuple[Input, ...]
    order: tuple[int, ...]
    final: bool
    joined: tuple[int, ...] = ()
    left: tuple[int, ...] = ()
    messages: tuple[Message, ...] = ()
    draws: tuple[Drawn, ...] = ()


class Tick:
    """One run of one step.

    A guess at `order`, `is_final`, a status or a far seed is mostly wrong, and seldom matters. So a tick
    notes whether the game read them, and only then does a difference cause a rollback.
    """

    __slots__ = (
        "_order",
        "_random",
        "effects",
        "facts",
        "final_effects",
        "finality_was_read",
        "inputs",
        "is_resimulating",
        "number",
        "seed_was_read",
    )

    def __init__(self, facts: Facts, is_resimulating: bool = False) -> None:
        self.facts = facts
        self.number = facts.number
        self.inputs = list(facts.inputs)  # by seat
        self.is_resimulating = is_resimulating
        self.effects: list[Any] = []
        self.final_effects: list[Any] = []
        self.finality_was_read = self.seed_was_read = False
        self._order: list[int] | None = None
        self._random: Random | None = None

    @property
    def order(self) -> list[int]:
        """The present seats in the fair order of their inputs; in index order while predicted."""
        if self._order is None:
            self._order = list(self.facts.order)
        return self._order

    @property
    def order_was_read(self) -> bool:
        return self._order is not None

    @property
    def is_final(self) -> bool:
        """Guards an action that must not be predicted. A predicted tick that asks runs again when final."""
        self.finality_was_read = True
        return self.facts.final

    @property
    def random(self) -> Random:
        if self._random is None:
            self._random = Random(self.seed)
        return self._random

    @property
    def seed(self) -> bytes:
        self.seed_was_read = True
        return self.facts.seed

    @property
    def time_ns(self) -> int:
        return self.facts.time_ns

    @property
    def joined(self) -> list[int]:
        return list(self.facts.joined)

    @property
    def left(self) -> list[int]:
        return list(self.facts.left)

    @property
    def messages(self) -> list[Message]:
        return list(self.facts.messages)

    @property
    def draws(self) -> list[Drawn]:
        return list(self.facts.draws)

    def once(self, effect: Any) -> None:
        """Hand `effect` to the game loop at once, and not again when a rollback repeats or moves it."""
        self.effects.append(effect)

    def when_final(self, effect: Any) -> None:
        """Hand `effect` to the game loop when this tick is final, if it still happens then."""
        self.final_effects.append(effect)
