"""From a node's final events to the facts of each step."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from meshnode.game.tick import Command, Drawn, Facts, Input, Local, Message, Values
from meshnode.inputs import Schema, check_opaque, schema_for
from meshnode.ticks import stream
from meshnode.ticks.records import MISSING
from meshnode.trust.terms import Terms

CACHED_INPUTS = 4096


def messages_of(batch: stream.Messages) -> list[Message]:
    record = batch.record
    return [
        Message(record.sender, body, index, batch.tick, record.time_ns)
        for index, body in enumerate(batch.bodies(), batch.index)
    ]


def drawn_of(draw: stream.Draw) -> Drawn:
    return Drawn(draw.record.id, draw.record.sender, draw.record.value, draw.tick)


def encode_input(
    schema: Schema | None,
    controls: Mapping[str, Any] | None,
    commands: Sequence[Mapping[str, Any]] | None,
    payload: bytes | None,
    local: int,
) -> bytes:
    """The clean payload for the arguments of an `input` verb."""
    if payload is not None and (controls or commands or local):
        raise ValueError("give either a payload, or controls and commands")
    if schema is None:
        if controls or commands or local:
            raise ValueError("controls, commands and local players need a schema, and this match has none")
        return check_opaque(payload or b"")
    return schema.encode(controls, commands, local) if payload is None else schema.check(payload)


class Reader:
    def __init__(self, terms: Terms) -> None:
        self.seats = len(terms.seats)  # the length of `inputs`, which grows as open seats are taken
        self._schema = schema_for(terms.settings.schema)
        controls = self._schema.controls if self._schema else []
        self._zeros = {control.name: _frozen(control.unset_value()) for control in controls}
        self._messages: list[Message] = []
        self._draws: list[Drawn] = []
        self.input = lru_cache(maxsize=CACHED_INPUTS)(self._input)
        self._locals = lru_cache(maxsize=CACHED_INPUTS)(self._decode)

    def read(self, event: object) -> Facts | None:
        """Messages and draws are held for the tick that they belong to."""
        if isinstance(event, stream.Tick):
            return self._facts(event)
        if isinstance(event, stream.Messages) and event.tick is not None:
            self._messages += messages_of(event)
        elif isinstance(event, stream.Draw) and event.tick is not None:
            self._draws.append(drawn_of(event))
        return None

    def absent(self) -> list[Input]:
        return [self.input(seat, MISSING, b"", False) for seat in range(self.seats)]

    def _facts(self, tick: stream.Tick) -> Facts:
        record = tick.record
        if record.joined:
            self.seats = max(self.seats, max(record.joined) + 1)
        inputs = list(map(self.input, tick.players, record.statuses, record.payloads))
        if len(inputs) < self.seats:
            present = {each.player: each for each in inputs}
            inputs = [present.get(each.player, each) for each in self.absent()]
        messages, draws = tuple(self._messages), tuple(self._draws)
        self._messages, self._draws = [], []
        return Facts(
            tick.number,
            tick.time_ns,
            tick.seed,
            tuple(inputs),
            record.order,
            True,
            record.joined,
            record.left,
            messages,
            draws,
        )

    def _input(self, seat: int, status: int, payload: bytes, present: bool = True) -> Input:
        return Input(seat, present, status, payload, self._locals(payload))

    def _decode(self, payload: bytes) -> dict[int, Local]:
        if self._schema is None:
            return {0: Local(Values({}, {}), ())}
        return {
            part.local: Local(
                _values(part.controls, self._zeros),
                tuple([Command(each["name"], _values(each["args"], {})) for each in part.commands]),
            )
            for part in self._schema.decode(payload)
        }


def _values(values: dict[str, Any], zeros: dict[str, Any]) -> Values:
    for name, value in values.items():
        if type(value) is list:
            values[name] = _frozen(value)
    return Values(values, zeros)


def _frozen(value: Any) -> Any:
    """Lists as tuples. Only an array of vectors is nested."""
    if type(value) is not list:
        return value
    return tuple(map(tuple, value)) if value and type(value[0]) is list else tuple(value)
