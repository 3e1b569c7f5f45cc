"""A game's controls and commands, and whole inputs to and from payloads."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from os import PathLike
from typing import Any

import msgspec
from msgspec import Struct

from meshnode.inputs.errors import InputError, SchemaError, unknown
from meshnode.inputs.fields import Declaration, Field, Name
from meshnode.inputs.payload import (
    MAX_CARRIED_BYTES,
    MAX_CONTROLS_BYTES,
    MAX_LOCAL_PLAYERS,
    MAX_PAYLOAD_BYTES,
    MAX_VALUE_BYTES,
    SEPARATOR,
    Part,
    Parts,
    command_bytes,
    entries,
    join,
    split,
)
from meshnode.inputs.textfile import parse_json, read_text

MAX_FILE_MIB = 1
MAX_SCHEMA_BYTES = 32 * 1024  # in canonical form
_MAPPING_OR_NONE = (dict, Mapping, type(None))
_LIST_OR_NONE = (list, tuple, type(None))


class Input(Struct):
    """What one local player did in one tick."""

    local: int
    controls: dict[str, Any]
    commands: list[dict[str, Any]]


class _CommandDeclaration(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    args: tuple[Declaration, ...] = ()
    description: str = ""


class _SchemaDeclaration(Struct, forbid_unknown_fields=True, omit_defaults=True):
    controls: tuple[Declaration, ...] = ()
    commands: tuple[_CommandDeclaration, ...] = ()
    description: str = ""


class Command:
    """Its value is its arguments in order. One of varying size has a length byte, unless it is last."""

    def __init__(self, declared: _CommandDeclaration) -> None:
        self.name = declared.name
        place = f"command {self.name!r}"
        self.args = _fields(declared.args, f"{place}, argument")
        if any(arg.hint for arg in self.args):
            raise SchemaError(f"{place}: only controls take a hint")
        self._names = {arg.name: arg for arg in self.args}
        self._prefixed = [bool(arg.max_length) and arg is not self.args[-1] for arg in self.args]
        _check_value_size(place, sum(arg.max_bytes for arg in self.args) + sum(self._prefixed))

    def encode(self, args: object) -> bytes:
        if not isinstance(args, Mapping):
            raise InputError(f"command {self.name!r}: args must be an object")
        for name in args:
            if name not in self._names:
                raise InputError(f"command {self.name!r}: {unknown('argument', name, self._names)}")
        values = []
        for arg in self.args:
            if arg.name not in args:
                raise InputError(f"command {self.name!r}: argument {arg.name!r} is missing")
            try:
                values.append(arg.encode(args[arg.name]))
            except InputError as error:
                raise InputError(f"command {self.name!r}, argument {arg.name!r}: {error}") from None
        return self._join(values)

    def clean(self, value: bytes) -> bytes:
        try:
            return self._join([arg.clean(data) for arg, data in self._split(value)])
        except InputError as error:
            raise InputError(f"command {self.name!r}: {error}") from None

    def decode(self, value: bytes) -> dict[str, Any]:
        return {"name": self.name, "args": {arg.name: arg.decode(data) for arg, data in self._split(value)}}

    def _join(self, values: list[bytes]) -> bytes:
        pairs = zip(self._prefixed, values, strict=True)
        return b"".join([bytes([len(data)]) + data if prefixed else data for prefixed, data in pairs])

    def _split(self, value: bytes) -> list[tuple[Field, bytes]]:
        pieces, end = [], 0
        for arg, prefixed in zip(self.args, self._prefixed, strict=True):
            start = end + prefixed
            if start > len(value):
                raise InputError("the value ends inside an argument")
            end = start + value[end] if prefixed else len(value) if arg.max_length else start + arg.max_bytes
            pieces.append((arg, value[start:end]))
        if end != len(value):
            raise InputError(f"{len(value)} bytes do not match the arguments")
        return pieces


class Schema:
    """Make one with `load` or `parse`. Schemas that differ only in layout have the same `json`."""

    def __init__(self, declared: _SchemaDeclaration) -> None:
        self.controls = _fields(declared.controls, "control")
        _check_unique("command", [command.name for command in declared.commands])
        self.commands = [Command(command) for command in declared.commands]
        if len(self.controls) + len(self.commands) > SEPARATOR:
            raise SchemaError(f"there are more than {SEPARATOR} controls and commands")
        if (size := sum(2 + control.max_bytes for control in self.controls)) > MAX_CONTROLS_BYTES:
            raise SchemaError(f"the controls can take {size} bytes, and the limit is {MAX_CONTROLS_BYTES}")
        self._control_indexes = {control.name: index for index, control in enumerate(self.controls)}
        self._command_indexes = {command.name: index for index, command in enumerate(self.commands)}
        canonical = msgspec.json.encode(_without_descriptions(msgspec.to_builtins(declared)))
        if len(canonical) > MAX_SCHEMA_BYTES:
            raise SchemaError(f"the schema takes {len(canonical)} bytes, and the limit is {MAX_SCHEMA_BYTES}")
        self.json = canonical.decode()

    @classmethod
    def parse(cls, source: str | Mapping[str, Any]) -> "Schema":
        try:
            tree = _trimmed(parse_json(source) if isinstance(source, str) else source)
            return cls(msgspec.convert(tree, _SchemaDeclaration))
        except (ValueError, RecursionError) as error:
            raise SchemaError(str(error)) from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Schema":
        try:
            return cls.parse(read_text(path, MAX_FILE_MIB))
        except ValueError as error:
            raise SchemaError(f"{path}: {error}") from None

    def encode(
        self,
        controls: Mapping[str, Any] | None = None,
        commands: Sequence[Mapping[str, Any]] | None = (),
        local: int = 0,
    ) -> bytes:
        """The payload of one local player's input. Numbers are clamped; anything else wrong raises."""
        if not isinstance(local, int) or not 0 <= local < MAX_LOCAL_PLAYERS:
            raise InputError(f"local must be from 0 to {MAX_LOCAL_PLAYERS - 1}, got {local!r:.80}")
        if not isinstance(controls, _MAPPING_OR_NONE) or not isinstance(commands, _LIST_OR_NONE):
            raise InputError("controls must be an object, and commands a list")
        part = Part()
        for name, value in (controls or {}).items():
            index = self._control_indexes.get(name)
            if index is None:
                raise InputError(unknown("control", name, self._control_indexes))
            try:
                if data := self.controls[index].encode(value, is_control=True):
                    part.controls[index] = data
            except InputError as error:
                raise InputError(f"control {name!r}: {error}") from None
        part.commands = [self._encode_command(command) for command in commands or ()]
        return _join_within_limit({local: part})

    def check(self, payload: bytes) -> bytes:
        """Any bytes in canonical form, with numbers clamped. Raises if the schema refuses them."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise InputError(f"the payload is {len(payload)} bytes, and the limit is {MAX_PAYLOAD_BYTES}")
        if self._is_clean_controls(payload):
            return payload
        parts = self.split(payload)
        for part in parts.values():
            part.controls = dict(self._clean_controls(part.controls))
            part.commands = [(index, self._command(index).clean(value)) for index, value in part.commands]
        return _join_within_limit(parts)

    def decode(self, payload: bytes) -> list[Input]:
        """The inputs in a payload that `encode` or `check` gave. The first is always local player 0."""
        controls, inputs = self.controls, [Input(0, {}, [])]
        for index, data in entries(payload):
            if index < len(controls):
                inputs[-1].controls[controls[index].name] = controls[index].decode(data)
            elif index != SEPARATOR:
                inputs[-1].commands.append(self._command(index).decode(data))
            elif data[0]:
                inputs.append(Input(data[0], {}, []))
        return inputs

    def split(self, payload: bytes) -> Parts:
        return split(payload, len(self.controls))

    def _is_clean_controls(self, payload: bytes) -> bool:
        """Whether it is the usual payload: one player's controls, already canonical."""
        controls, last = self.controls, -1
        for index, data in entries(payload):
            if not last < index < len(controls):
                return False
            if data == controls[index].zero or not controls[index].is_clean(data):
                return False
            last = index
        return True

    def _command(self, index: int) -> Command:
        if index >= len(self.controls) + len(self.commands):
            raise InputError(f"the schema has nothing at index {index}")
        return self.commands[index - len(self.controls)]

    def _encode_command(self, command: object) -> tuple[int, bytes]:
        if not isinstance(command, Mapping) or not command.keys() <= {"name", "args"}:
            raise InputError(f'a command is {{"name": ..., "args": {{...}}}}, got {command!r:.80}')
        name = command.get("name")
        if not isinstance(name, str) or name not in self._command_indexes:
            raise InputError(unknown("command", name, self._command_indexes))
        index = self._command_indexes[name]
        return len(self.controls) + index, self.commands[index].encode(command.get("args", {}))

    def _clean_controls(self, controls: dict[int, bytes]) -> Iterable[tuple[int, bytes]]:
        for index, data in controls.items():
            control = self.controls[index]
            try:
                cleaned = control.clean(data)
            except InputError as error:
                raise InputError(f"control {control.name!r}: {error}") from None
            if cleaned != control.zero and not _means_zero(control, data, cleaned):
                yield index, cleaned


@lru_cache(maxsize=16)
def schema_for(schema_json: str) -> Schema | None:
    """The schema that a session's terms hold. Without one, inputs are opaque."""
    return Schema.parse(schema_json) if schema_json else None


def _means_zero(control: Field, data: bytes, cleaned: bytes) -> bool:
    """Whether a zero was clamped into a range that lacks it. Zero always means "not set"."""
    if data == cleaned or control.max_length or control.kind not in ("integer", "float"):
        return False
    value = control.decode(data)
    return not (any(value) if control.lanes > 1 else value)


def _join_within_limit(parts: Parts) -> bytes:
    if (size := command_bytes(parts)) > MAX_CARRIED_BYTES:
        raise InputError(f"the commands take {size} bytes, and one input holds {MAX_CARRIED_BYTES}")
    return join(parts)


def _fields(declarations: Sequence[Declaration], role: str) -> list[Field]:
    _check_unique(role, [declared.name for declared in declarations])
    fields = []
    for declared in declarations:
        place = f"{role} {declared.name!r}"
        _check_unique(f"{place}, option", declared.options)
        try:
            fields.append(Field(declared))
        except SchemaError as error:
            raise SchemaError(f"{place}: {error}") from None
        _check_value_size(place, fields[-1].max_bytes)
    return fields


def _check_unique(role: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise SchemaError(f"{role} {name!r} appears twice")


def _check_value_size(place: str, size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise SchemaError(
            f"{place} can take {size} bytes, and the limit is {MAX_VALUE_BYTES}: lower max_length"
        )


def _trimmed(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _trimmed(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_trimmed(item) for item in tree]
    return tree.strip() if isinstance(tree, str) else tree


def _without_descriptions(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _without_descriptions(value) for key, value in tree.items() if key != "description"}
    return [_without_descriptions(item) for item in tree] if isinstance(tree, list | tuple) else tree
