"""A game's state as a copy, as a checksum, and as a snapshot for a joiner.

Copies never leave the process, so they are pickles. Checksums and snapshots come from one walk that
turns a state into a JSON tree of `[kind, ...]` lists. A snapshot keeps dict order and shared references,
since play goes on from it. A checksum drops both, since equal states can differ in them. So that a shared
part is still walked only once, each large part stands in its parent as a digest.
"""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from types import BuiltinFunctionType, FunctionType
from typing import Any

import msgspec

from meshnode.game.errors import GameError
from meshnode.game.tick import Values

_json = msgspec.json.Encoder().encode
_HUGE = 2**63
_HEAP_TYPE = 1 << 9  # set for a class that was written in Python
_SMALL_VALUES = 8  # a part with no more is walked again sooner than remembered
_LARGE_VALUES = 128
_VERBATIM = {type(None), bool, str}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}

_Known = dict[int, tuple[list[Any], int, Any]]  # by id: a part's tree, the values in that, and the part


def save(state: Any) -> bytes:
    try:
        return pickle.dumps(state, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise GameError(f"the state must be plain data, but it cannot be copied: {error}") from error


load: Callable[[bytes], Any] = pickle.loads


def checksum(state: Any) -> str:
    """Equal for equal states, whatever the hash seed."""
    return _digest(_ValueWalk().whole(state))


def as_text(state: Any) -> bytes:
    """What the checksum covers, as JSON for a person to compare. A large part is spelled out only once."""
    return _json(_ValueWalk(spells_out=True).whole(state))


def export(state: Any) -> Any:
    """The tree that `rebuild` turns back into the state."""
    return _Walk().whole(state)


def _digest(tree: Any) -> str:
    return sha256(_json(tree)).hexdigest()[:32]


def rebuild(tree: Any, classes: Mapping[str, type]) -> Any:
    """A state from another player's tree. It makes only containers and instances of `classes`."""
    try:
        return _Builder(classes).value(tree)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise GameError(f"the snapshot is not a state of this game: {error!r}") from error


@lru_cache(maxsize=1024)
def _is_plain(kind: Any) -> bool:
    """Whether an instance is its attributes and nothing more."""
    return (
        all(base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1])
        and all(
            getattr(kind, name) is getattr(object, name)
            for name in ("__new__", "__reduce__", "__reduce_ex__")
        )
        and (kind.__getstate__ is object.__getstate__ or is_dataclass(kind))
    )


@lru_cache(maxsize=1024)
def _is_immutable(kind: Any) -> bool:
    declared = getattr(kind, "__dataclass_params__", None) or getattr(kind, "__struct_config__", None)
    return issubclass(kind, tuple | frozenset | Enum | Values) or bool(
        declared and declared.frozen and declared.eq
    )


def _as_pickled(value: Any) -> tuple[Any, ...]:
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError as error:
        raise GameError(f"the state must be plain data, but it cannot be hashed: {error}") from error
    if isinstance(recipe, str):
        return (recipe,)
    parts: list[Any] = [*recipe, None, None, None]
    arguments = (set(value),) if isinstance(value, set | frozenset) else parts[1]
    return arguments, parts[2], list(parts[3] or ()), dict(parts[4] or ())


class _Walk:
    """Keeps dict order and shared references."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id is not used again
        self._count = self._references = 0
        self._known_to_keys: _Known = {}

    def whole(self, state: Any) -> Any:
        try:
            return self.tree(state)
        except RecursionError:
            raise GameError("the state is nested too deeply: let objects name each other by index") from None

    def tree(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in _VERBATIM or (kind is int and -_HUGE < value < _HUGE):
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
        return self._part(value, _is_immutable(kind))

    def _part(self, value: Any, is_immutable: bool) -> list[Any]:
        self._count += 1
        if not is_immutable:  # whether two of those are one object depends on when the state was copied
            self._seen[id(value)] = (self._count, value)
        return self._compound(value)

    def _each(self, values: Iterable[Any]) -> list[Any]:
        """The commonest values are settled here, since a call for each would double the time."""
        return [
            each if type(each) is str or (type(each) is int and -_HUGE < each < _HUGE) else self.tree(each)
            for each in values
        ]

    def _compound(self, value: Any) -> list[Any]:
        kind: Any = type(value)
        each = self._each
        if kind is list or kind is tuple:
            return [kind.__name__, *each(value)]
        if kind is dict or kind is Counter:
            return [kind.__name__, *self._pairs(value)]
        if _is_plain(kind):
            fields: Any = object.__getstate__(value)
            if type(fields) is tuple:  # a dict and slots
                fields = {**(fields[0] or {}), **fields[1]}
            return ["object", kind.__qualname__, *self._pairs(fields or {})]
        if kind is set or kind is frozenset:
            return [kind.__name__, *each(sorted(value, key=self._rank))]
        if kind is Values:  # games keep the last tick's controls, to tell a press from a hold
            return ["values", *each((dict(value), dict(value.zeros)))]
        if kind is deque:
            return ["deque", value.maxlen, *each(value)]
        if kind is bytearray:
            return ["bytearray", value.hex()]
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            return ["name", value.__qualname__]
        if isinstance(value, Enum):
            return ["enum", kind.__qualname__, self.tree(value.value)]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["record", kind.__qualname__, *each(value)]
        if isinstance(value, msgspec.Struct):
            return ["record", kind.__qualname__, *each(msgspec.structs.astuple(value))]
        return ["opaque", kind.__qualname__, *each(_as_pickled(value))]

    def _pairs(self, mapping: Mapping[Any, Any]) -> list[Any]:
        """Keys and values in turn."""
        return self._each(chain.from_iterable(mapping.items()))

    def _rank(self, key: Any) -> tuple[int, Any]:
        if type(key) is str:
            return 0, key
        if type(key) is int:
            return 1, key
        trial, known = _ValueWalk(), len(self._seen)
        trial._seen = self._seen  # the key may lead back to what holds it
        trial._known = self._known_to_keys
        text = _json(trial.tree(key))
        while len(self._seen) > known:
            self._seen.popitem()
        return 2, text


class _ValueWalk(_Walk):
    """Sorts dicts, and refers back only where there is a cycle."""

    def __init__(self, *, spells_out: bool = False) -> None:
        super().__init__()
        self._spells_out = spells_out
        self._known: _Known = {}
        self._values = 0  # in the trees so far; a digest counts as none

    def _part(self, value: Any, is_immutable: bool) -> list[Any]:
        key, seen = id(value), self._seen
        if key in self._known:
            tree, values, _ = self._known[key]
            self._values += values
            return tree
        if not is_immutable:
            seen[key] = (len(seen), value)
        references, values_before = self._references, self._values
        tree = self._compound(value)
        self._values += len(tree)
        if references != self._references:
            return tree
        seen.pop(key, None)  # it leads to no cycle, so it reads the same wherever it occurs
        values = self._values - values_before
        if values > _LARGE_VALUES:
            stand_in = ["as above"] if self._spells_out else ["digest", _digest(tree)]
            self._known[key], self._values = (stand_in, 0, value), values_before
            return tree if self._spells_out else stand_in
        if values > _SMALL_VALUES and not self._spells_out:  # or a large part inside it would be repeated
            self._known[key] = (tree, values, value)
        return tree

    def _pairs(self, mapping: Mapping[Any, Any]) -> list[Any]:
        if set(map(type, mapping)) in ({str}, {int}):
            pairs = sorted(mapping.items())
        else:
            pairs = sorted(mapping.items(), key=lambda pair: self._rank(pair[0]))
        return self._each(chain.from_iterable(pairs))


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
        self._count = number = self._count + 1
        self._built[number] = built = self._compound(tree, number)
        return built

    def _pairs(self, trees: list[Any]) -> Iterable[tuple[Any, Any]]:
        values = map(self.value, trees)
        return zip(values, values, strict=True)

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
                dict.update(made[number], self._pairs(pairs))
            case ["object", name, *pairs]:
                made[number] = object.__new__(self._classes[name])
                for field, item in self._pairs(pairs):
                    object.__setattr__(made[number], field, item)
            case [kind, *items] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](map(value, items))
            case ["values", given, zeros]:
                return Values(value(given), value(zeros))
            case ["bytearray", text]:
                return bytearray.fromhex(text)
            case ["enum" | "record", name, *fields] if issubclass(
                self._classes[name], Enum | tuple | msgspec.Struct
            ):
                return self._classes[name](*map(value, fields))
            case _:
                raise ValueError(f"cannot rebuild {tree[:2]}")
        return made[number]
