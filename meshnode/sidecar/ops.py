"""What a game may ask of its match: one class per op, with the fields of its line."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from meshnode.inputs.textfile import whole
from meshnode.session.engine import Engine
from meshnode.ticks.items import Label
from meshnode.ticks.records import MAX_MESSAGE_BYTES
from meshnode.trust.terms import MAX_INPUT_DELAY_TICKS, Count, Seat


class Op(Struct, forbid_unknown_fields=True):
    def apply(self, engine: Engine) -> None:
        raise NotImplementedError


class Input(Op):
    """The sidecar encodes it, since that takes the schema."""

    controls: dict[str, Any] | None = None
    commands: list[Any] | None = None
    payload: bytes | None = None
    tick: Count | None = None
    local: int = 0


class Send(Op):
    data: bytes

    def __post_init__(self) -> None:
        if len(self.data) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message of {len(self.data)} bytes is over the limit of 1 MiB")

    def apply(self, engine: Engine) -> None:
        engine.send((self.data,))


class Draw(Op):
    id: Label

    def apply(self, engine: Engine) -> None:
        engine.draw(self.id)


class InputDelay(Op):
    ticks: Annotated[int, Meta(ge=0, le=MAX_INPUT_DELAY_TICKS)] | Literal["auto"]

    def apply(self, engine: Engine) -> None:
        engine.set_input_delay(None if self.ticks == "auto" else self.ticks)


class Checksum(Op):
    tick: Count
    value: Label | int

    def apply(self, engine: Engine) -> None:
        engine.checksum(self.tick, str(self.value))


class Snapshot(Op):
    tick: Count
    data: bytes

    def apply(self, engine: Engine) -> None:
        engine.snapshot(self.tick, self.data)


class Ready(Op):
    def apply(self, engine: Engine) -> None:
        engine.ready()


class Pause(Op):
    def apply(self, engine: Engine) -> None:
        engine.pause()


class Resume(Op):
    def apply(self, engine: Engine) -> None:
        engine.resume()


class Leave(Op):
    def apply(self, engine: Engine) -> None:
        engine.leave()


MATCH_OPS: dict[str, type[Op]] = {
    "input": Input,
    "send": Send,
    "draw": Draw,
    "input_delay": InputDelay,
    "checksum": Checksum,
    "snapshot": Snapshot,
    "ready": Ready,
    "pause": Pause,
    "resume": Resume,
    "leave": Leave,
}


class NoFields(Struct, forbid_unknown_fields=True):
    """This and the next three are for the lobby and the recording, so they never wait for the match."""


class Kick(NoFields):
    player: Seat


class Say(NoFields):
    data: bytes


class Score(NoFields):
    value: Any
    tick: Count | None = None


def parse_line(line: bytes) -> tuple[str, dict[str, Any]]:
    """A line's op, and its other fields."""
    try:
        fields = msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"))  # .NET writers open with a BOM
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the line is not JSON: {error}") from None
    if not isinstance(fields, dict) or not isinstance(name := fields.pop("op", None), str):
        raise ValueError('a line must be a JSON object with an "op", such as {"op":"ready"}')
    for field in ("tick", "ticks", "local", "player"):
        if type(fields.get(field)) is float:
            fields[field] = whole(fields[field])
    return name, fields
