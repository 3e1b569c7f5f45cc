"""A schema under names that a language accepts.

Schema text reaches generated code in two ways only: reduced to ASCII letters and digits in an
identifier, or escaped in a string literal.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from meshnode.inputs.fields import Field
from meshnode.inputs.schema import Schema

Style = Callable[[list[str]], str]


def snake(words: list[str]) -> str:
    return "_".join(words).lower()


def upper(words: list[str]) -> str:
    return "_".join(words).upper()


def pascal(words: list[str]) -> str:
    return "".join(word.capitalize() for word in words)


def camel(words: list[str]) -> str:
    return words[0].lower() + pascal(words[1:])


class Scope:
    """Hands out identifiers that differ from each other and from the reserved ones."""

    def __init__(self, style: Style, reserved: Iterable[str] = ()) -> None:
        self._style, self._reserved = style, set(reserved)
        self._taken: set[str] = set()
        self._attempts: dict[tuple[str, ...], Iterator[int]] = {}  # each clash goes on from the last

    def name(self, text: str, suffix: str = "") -> str:
        unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+", unaccented)
        if not words or words[0].isdigit():
            words.insert(0, "item")
        for attempt in self._attempts.setdefault((suffix, *words), count(1)):
            name = self._style([*words, *[str(attempt)] * (attempt > 1), *suffix.split()])
            name += "_" * (name in self._reserved)
            if name not in self._taken:
                break
        self._taken.add(name)
        return name


@dataclass
class Member:
    field: Field
    name: str
    constant: str  # the name of its Field in the generated code
    flags_type: str  # empty unless it has options
    options: list[str]


@dataclass
class Variant:
    """One command."""

    index: int
    text: str  # its name in the schema
    name: str
    type_name: str
    args: list[Member]


class Model:
    def __init__(self, schema: Schema, member: Style, constant: Style, reserved: Iterable[str]) -> None:
        self._member, self._constant, self._reserved = member, constant, set(reserved)
        self._types, self._constants = Scope(pascal), Scope(constant)
        self.controls = self._members(schema.controls, "", "Controls")
        self.commands = []
        variants = Scope(pascal, self._reserved)
        for index, command in enumerate(schema.commands, len(schema.controls)):
            type_name = self._types.name(command.name, "command")
            args = self._members(command.args, command.name, type_name)
            self.commands.append(Variant(index, command.name, variants.name(command.name), type_name, args))
        self.members = self.controls + [arg for command in self.commands for arg in command.args]
        self.flags = [member for member in self.members if member.options]

    def _members(self, fields: list[Field], owner: str, owner_type: str) -> list[Member]:
        names = Scope(self._member, {*self._reserved, owner_type})
        members = []
        for field in fields:
            path = f"{owner} {field.name}"
            flags_type = self._types.name(path, "flags") if field.options else ""
            scope = Scope(self._constant, {*self._reserved, flags_type})
            options = [scope.name(option) for option in field.options]
            constant = self._constants.name(path, "field")
            members.append(Member(field, names.name(field.name), constant, flags_type, options))
        return members


def wire_type(field: Field) -> str:
    """How each number of the field is stored, under the name that every runtime uses."""
    return {"b": "I8", "h": "I16", "i": "I32", "B": "U8", "H": "U16", "I": "U32", "f": "F32", "d": "F64"}[
        field.code
    ]


def value_type(field: Field) -> str:
    """How a game holds each number. Stepped ones are doubles, so that every language has the same value."""
    return "F64" if field.kind == "stepped" else wire_type(field)


def is_scalar(field: Field) -> bool:
    return field.lanes == 1 and not field.max_length


def range_and_steps(field: Field) -> tuple[str, str]:
    """Float literals: `low, high`, and for a stepped field `first, numerator, denominator`."""
    steps = (field.first_step, *field.step.as_integer_ratio()) if field.kind == "stepped" else ()
    return f"{float(field.low)!r}, {float(field.high)!r}", ", ".join(repr(float(number)) for number in steps)


def indent(lines: Iterable[str], columns: int = 4) -> list[str]:
    return [" " * columns + line if line else "" for line in lines]
