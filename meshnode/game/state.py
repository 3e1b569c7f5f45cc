"""A game's state as a copy, as a checksum, and as a snapshot for a joiner.

Copies never leave the process, so they are pickles. Checksums and snapshots come from one walk that
turns a state into a JSON tree of `[kind, ...]` lists. A snapshot keeps dict order and shared references,
since play goes on from it. A checksum drops both, since equal states can differ in them.
"""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from hashlib import sha256
from types import BuiltinFunctionType, FunctionType
from typing import Any

import msgspec

from meshnode.game.errors import GameError

_json = msgspec.json.Encoder().encode
_VERBATIM = {type(None), bool, str}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}


def save(state: Any) -> bytes:
    try:
        return pickle.dumps(state, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise GameError(f"the state must be plain data, but it cannot be copied: {error}") from error


load: Callable[[bytes], Any] = pickle.loads


def canonical(state: Any) -> bytes:
    """JSON that is equal for equal states, whatever the hash seed."""
    return _json(_Walk(by_value=True).tree(state))


def checksum(state: Any) -> str:
    return sha256(canonical(state)).hexdigest()[:32]


def export(state: Any) -> Any:
    """The tree that `rebuild` turns back into the state."""
    return _Walk(by_value=False).tree(state)


def rebuild(tree: Any, classes: Mapping[str, type]) -> Any:
    """A state from another player's tree. It makes only containers and instances of `classes`."""
    try:
        return _Builder(classes).value(tree)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise GameError(f"the snapshot is not a state of this game: {error!r}") from error


class _Walk:
    def __init__(self, by_value: bool) -> None:
        self._by_value = by_value
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id is not used again
        self._references = 0

    def tree(self, value: Any) -> Any:
        kind = type(value)
        if kind in _VERBATIM or (kind is int and -(2**63) <= value < 2**63):
            return value
        if kind is float:
            return value if value - value == 0 else ["float", repr(value)]
        if kind is int:
            return ["int", hex(value)]
        if kind is bytes:
            return ["bytes", value.hex()]
        if id(value) in self._seen:
            self._references += 1
            return ["ref", self._seen[id(value)][0]]
        self._seen[id(value)] = (len(self._seen), value)
        references = self._references
        tree = self._compound(value)
        if self._by_value and references == self._references:
            del self._seen[id(value)]  # it leads to no cycle, so it is spelled out wherever it occurs
        return tree

    def _compound(self, value: Any) -> list[Any]:
        kind, tree = type(value), self.tree
        if kind is list or kind is tuple:
            return [kind.__name__, *map(tree, value)]
        if kind is dict or kind is Counter:
            return [kind.__name__, *self._pairs(value)]
        if isinstance(value, set | frozenset):
            return [kind.__name__, *map(tree, sorted(value, key=self._rank))]
        if kind is deque:
            return ["deque", value.maxlen, *map(tree, value)]
        if kind is bytearray:
            return ["bytearray", value.hex()]
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            return ["name", value.__qualname__]
        if isinstance(value, Enum):
            return ["enum", kind.__qualname__, tree(value.value)]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["record", kind.__qualname__, *map(tree, value)]
        if isinstance(value, msgspec.Struct):
            return ["record", kind.__qualname__, *map(tree, msgspec.structs.astuple(value))]
        return self._instance(value)

    def _instance(self, value: Any) -> list[Any]:
        """Anything else is described as pickle would describe it."""
        try:
            recipe: list[Any] = [*value.__reduce_ex__(4), None, None, None]
        except TypeError as error:
            raise GameError(f"the state must be plain data, but it cannot be hashed: {error}") from error
        kind = type(value)
        maker, arguments, state, items, pairs = recipe[:5]
        restores_itself = hasattr(kind, "__setstate__") and not hasattr(kind, "__dataclass_fields__")
        is_plain = maker.__name__ == "__newobj__" and len(arguments) == 1 and items is pairs is None
        if is_plain and not restores_itself:
            fields: Any = object.__getstate__(value)
            own, slots = fields if isinstance(fields, tuple) else (fields, None)
            return ["object", kind.__qualname__, *self._pairs({**(own or {}), **(slots or {})})]
        parts = (arguments, state, list(items or ()), dict(pairs or ()))
        return ["opaque", kind.__qualname__, *map(self.tree, parts)]

    def _pairs(self, mapping: Mapping[Any, Any]) -> list[list[Any]]:
        keys: Iterable[Any] = sorted(mapping, key=self._rank) if self._by_value else mapping
        return [[self.tree(key), self.tree(mapping[key])] for key in keys]

    def _rank(self, key: Any) -> tuple[int, Any]:
        if type(key) is str:
            return 0, key
        if type(key) is int:
            return 1, key
        trial = _Walk(by_value=True)
        if type(key) is not tuple or not all(type(part) in (int, str, float) for part in key):
            trial._seen = dict(self._seen)  # the key may lead back to what holds it
        return 2, _json(trial.tree(key))


class _Builder:
    def __init__(self, classes: Mapping[str, type]) -> None:
        self._classes = classes
        self._built: dict[int, Any] = {}
        self._count = 0

    def value(self, tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        match tree:
            case ["float", text]:
                return float(text)
            case ["int", text]:
                return int(text, 16)
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["ref", number]:
                return self._built[number]
        number = self._count
        self._count += 1
        self._built[number] = built = self._compound(tree, number)
        return built

    def _compound(self, tree: list[Any], number: int) -> Any:
        """What can be part of a cycle is registered empty, and then filled."""
        value, made = self.value, self._built
        match tree:
            case ["list", *items]:
                made[number] = []
                made[number].extend(map(value, items))
            case ["deque", limit, *items]:
                made[number] = deque(maxlen=limit)
                made[number].extend(map(value, items))
            case [kind, *pairs] if kind in _MAPPINGS:
                made[number] = _MAPPINGS[kind]()
                dict.update(made[number], ((value(key), value(item)) for key, item in pairs))
            case ["object", name, *pairs]:
                made[number] = object.__new__(self._classes[name])
                for field, item in pairs:
                    object.__setattr__(made[number], field, value(item))
            case [kind, *items] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](map(value, items))
            case ["bytearray", text]:
                return bytearray.fromhex(text)
            case ["enum" | "record", name, *fields] if issubclass(
                self._classes[name], Enum | tuple | msgspec.Struct
            ):
                return self._classes[name](*map(value, fields))
            case _:
                raise ValueError(f"cannot rebuild {tree[:2]}")
        return made[number]
