"""One control or command argument: its declaration, and its value as bytes."""

import base64
import math
import random
import struct
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from meshnode.inputs.errors import InputError, SchemaError, unknown

Name = Annotated[str, Meta(min_length=1, max_length=64)]
Kind = Literal["bool", "integer", "flags", "float", "stepped", "bytes", "string"]

# Each type's kind, struct code, and count of numbers.
TYPES: dict[str, tuple[Kind, str, int]] = {
    "bool": ("bool", "B", 1),
    "int8": ("integer", "b", 1),
    "int16": ("integer", "h", 1),
    "int32": ("integer", "i", 1),
    "uint8": ("integer", "B", 1),
    "uint16": ("integer", "H", 1),
    "uint32": ("integer", "I", 1),
    "f32": ("float", "f", 1),
    "f64": ("float", "d", 1),
    "flags8": ("flags", "B", 1),
    "flags16": ("flags", "H", 1),
    "flags32": ("flags", "I", 1),
    "vec2": ("float", "f", 2),
    "vec3": ("float", "f", 3),
    "quat": ("float", "f", 4),
    "bytes": ("bytes", "B", 1),
    "string": ("string", "B", 1),
}
FLOAT_LIMITS = {"f": 3.4028234663852886e38, "d": 1.7976931348623157e308}
MAX_STEPS_FROM_ZERO = 2**31 - 1
_NUMBER_TYPES: tuple[type, ...] = (int, float, Real)
_MINUS_ZERO = struct.pack("<f", -0.0)  # also the end of an f64's


class Declaration(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    type: str
    hint: Literal["momentary", "toggle", "axis"] | None = None
    options: tuple[Name, ...] = ()
    min: float | None = None
    max: float | None = None
    precision: Annotated[float, Meta(ge=1e-9, le=1e9)] | None = None
    max_length: Annotated[int, Meta(ge=1)] | None = None
    description: str = ""


class Field:
    """A value travels as a run of numbers of one struct `code`, each from `low` to `high`.

    A stepped number n stands for (n + `first_step`) * `step`. For flags, `high` is the mask.
    """

    def __init__(self, declared: Declaration) -> None:
        self.name, self.hint, self.options = declared.name, declared.hint, declared.options
        self.type = declared.type
        element = declared.type.removesuffix("[]")
        if element not in TYPES:
            raise SchemaError(unknown("type", declared.type, [*TYPES, "and arrays such as uint16[]"]))
        self.kind, self.code, self.lanes = TYPES[element]
        self.is_array = element != declared.type
        self.max_length = declared.max_length or 0  # 0 for a value of fixed size
        self._check_keys(declared)
        self.step, self.first_step = Fraction(1), 0
        self.low, self.high = self._wire_range(declared)
        if self.low > self.high:
            raise SchemaError(f"no {element} lies between min and max")
        self._element = struct.Struct(f"<{self.lanes}{self.code}")
        self.element_bytes = self._element.size
        self.max_bytes = self.element_bytes * (self.max_length or 1)
        self.zero = self._zero()
        self._is_plain = self.kind in ("integer", "float") and not self.is_array

    def _check_keys(self, declared: Declaration) -> None:
        is_text = self.kind in ("bytes", "string")
        if is_text and self.is_array:
            raise SchemaError("an array cannot hold bytes or strings")
        if (is_text or self.is_array) != bool(self.max_length):
            raise SchemaError(f"{self.type} {'takes no' if self.max_length else 'needs a'} max_length")
        if self.options and self.kind != "flags":
            raise SchemaError("only flags8, flags16 and flags32 take options")
        if self.kind not in ("integer", "float") and (declared.min, declared.max) != (None, None):
            raise SchemaError(f"{self.type} takes no min or max")
        if declared.precision and self.kind != "float":
            raise SchemaError("only floats take a precision")
        if not all(math.isfinite(bound or 0) for bound in (declared.min, declared.max)):
            raise SchemaError("min and max must be finite")

    def _wire_range(self, declared: Declaration) -> tuple[float, float]:
        if declared.precision:
            return 0, self._choose_steps(declared.precision, declared.min, declared.max)
        bits = 8 * struct.calcsize(f"<{self.code}")
        if self.kind == "bool":
            return 0, 1
        if self.kind == "flags":
            if len(self.options) > bits:
                raise SchemaError(f"{self.type} holds {bits} options, not {len(self.options)}")
            return 0, (1 << (len(self.options) or bits)) - 1
        low: float
        high: float
        if self.kind == "float":
            low, high = -FLOAT_LIMITS[self.code], FLOAT_LIMITS[self.code]
        else:
            low = -(1 << bits - 1) if self.code.islower() else 0
            high = low + (1 << bits) - 1
        if not all(bound is None or low <= bound <= high for bound in (declared.min, declared.max)):
            raise SchemaError(f"min and max of {self.type} must lie from {low} to {high}")
        low = low if declared.min is None else declared.min
        high = high if declared.max is None else declared.max
        if self.kind != "float":
            return math.ceil(low), math.floor(high)
        return (-_f32_at_most(-low) + 0.0, _f32_at_most(high)) if self.code == "f" else (low, high)

    def _choose_steps(self, precision: float, low: float | None, high: float | None) -> int:
        if low is None or high is None:
            raise SchemaError("a precision needs both min and max")
        # Steps count from zero, in the decimals that were typed, so that 0 and 0.3 come back exactly.
        self.kind, self.step = "stepped", Fraction(repr(precision))
        self.first_step = math.ceil(Fraction(repr(low)) / self.step)
        last_step = math.floor(Fraction(repr(high)) / self.step)
        if max(abs(self.first_step), abs(last_step)) > MAX_STEPS_FROM_ZERO:
            raise SchemaError(f"min and max must lie within {MAX_STEPS_FROM_ZERO} steps of zero")
        span = last_step - self.first_step
        self.code = "B" if span < 1 << 8 else "H" if span < 1 << 16 else "I"
        self._ratio = float(self.step.numerator), float(self.step.denominator)
        return span

    def _zero(self) -> bytes | None:
        """The bytes of a control that is not set, if there are any."""
        if self.max_length:
            return b""
        if self.kind == "stepped" and not 0 <= -self.first_step <= self.high:
            return None
        return self._element.pack(*[-self.first_step] * self.lanes)

    def encode(self, value: object, *, is_control: bool = False) -> bytes:
        """The bytes of a game's value, clamped. A control that is zero has none, whatever its range."""
        if self._is_plain and (data := self._pack_as_it_is(value)):
            return b"" if is_control and data == self.zero else data
        if self.kind in ("bytes", "string"):
            return self._limited(self._text_bytes(value))
        elements = _sequence(value, "a list") if self.is_array else (value,)
        if len(elements) > (self.max_length or 1):
            raise InputError(f"{len(elements)} items is more than max_length {self.max_length}")
        numbers = [number for element in elements for number in self._numbers(element)]
        if is_control and not self.is_array and not any(numbers):
            return b""
        if self.kind == "stepped":
            numbers = [self._steps(number) for number in numbers]
        data = self._pack(numbers)
        return b"" if is_control and data == self.zero else data

    def is_clean(self, data: bytes) -> bool:
        """A quick test that nearly every value of fixed size passes. `clean` decides on the rest."""
        if self.max_length or len(data) != self.element_bytes:
            return False
        low, high = self.low, self.high
        for number in self._element.unpack(data):
            if not low <= number <= high:
                return False
        return self.kind != "float" or _MINUS_ZERO not in data

    def clean(self, data: bytes) -> bytes:
        """A stranger's bytes, clamped."""
        if self.is_clean(data):
            return data
        if len(data) % self.element_bytes or not (data or self.max_length):
            raise InputError(f"{len(data)} bytes is no {self.type}")
        self._limited(data)
        if self.kind == "string":
            try:
                data.decode()
            except UnicodeDecodeError:
                raise InputError("the string is not UTF-8") from None
        if self.kind in ("bytes", "string"):
            return data
        numbers = self._unpack_all(data)
        if self.kind == "integer" and numbers and self.low <= min(numbers) and max(numbers) <= self.high:
            return data
        if self.kind == "float" and not all(map(math.isfinite, numbers)):
            raise InputError("NaN and infinities are not allowed")
        return self._pack(numbers)

    def decode(self, data: bytes) -> Any:
        if self._is_plain:
            numbers = self._element.unpack(data)
            return numbers[0] if self.lanes == 1 else list(numbers)
        if self.kind == "bytes":
            return data
        if self.kind == "string":
            return data.decode()
        if self.is_array and self.lanes == 1 and self.kind in ("integer", "float"):
            return list(self._unpack_all(data))
        if self.is_array:
            return [self._value(element) for element in self._element.iter_unpack(data)]
        return self._value(self._element.unpack(data))

    def unset_value(self) -> Any:
        """What a control stands for where a decoded input omits it."""
        if self.zero is None:
            return 0.0 if self.lanes == 1 else [0.0] * self.lanes
        return self.decode(self.zero)

    def random_value(self, rng: random.Random) -> Any:
        """A value within range, for bots and tests. An unbounded float stays within 1 of zero."""
        count = rng.randint(0, self.max_length) if self.max_length else 1
        if self.kind == "string":
            return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz ", k=count))
        if self.kind == "float":
            limit = FLOAT_LIMITS[self.code]
            low = self.low if self.low > -limit else min(0, self.high) - 1
            high = self.high if self.high < limit else max(0, low) + 1
            shares = [rng.random() for _ in range(count * self.lanes)]
            numbers = [low * (1 - share) + high * share for share in shares]
        else:
            numbers = [rng.randint(int(self.low), int(self.high)) for _ in range(count * self.lanes)]
        return self.decode(self._pack(numbers))

    def _pack_as_it_is(self, value: Any) -> bytes:
        """The usual case, where nothing needs converting or clamping. Empty in any other."""
        numbers = value if self.lanes > 1 else [value]
        if type(numbers) is not list or bool in map(type, numbers):
            return b""
        try:
            data = self._element.pack(*numbers)
        except (struct.error, OverflowError):
            return b""
        return data if self.is_clean(data) else b""

    def _unpack_all(self, data: bytes) -> tuple[Any, ...]:
        return struct.unpack(f"<{len(data) // self.element_bytes * self.lanes}{self.code}", data)

    def _limited(self, data: bytes) -> bytes:
        if len(data) > self.max_bytes:
            raise InputError(f"{len(data)} bytes is more than the {self.max_bytes} that it may take")
        return data

    def _text_bytes(self, value: object) -> bytes:
        if self.kind == "bytes" and isinstance(value, bytes | bytearray):
            return bytes(value)
        expected = "bytes in base64" if self.kind == "bytes" else "a string of valid Unicode"
        if not isinstance(value, str):
            raise _mismatch(expected, value)
        try:
            return base64.b64decode(value, validate=True) if self.kind == "bytes" else value.encode()
        except ValueError:
            raise _mismatch(expected, value) from None

    def _numbers(self, element: object) -> Sequence[float]:
        if self.options and not isinstance(element, int):
            return (self._mask(element),)
        if self.lanes == 1:
            return (self._number(element),)
        lanes = _sequence(element, f"a list of {self.lanes} numbers")
        if len(lanes) != self.lanes:
            raise _mismatch(f"a list of {self.lanes} numbers", element)
        return [self._number(lane) for lane in lanes]

    def _mask(self, names: object) -> int:
        mask = 0
        for name in _sequence(list(names) if isinstance(names, set) else names, "a list of options"):
            if name not in self.options:
                raise InputError(unknown("option", name, self.options))
            mask |= 1 << self.options.index(name)
        return mask

    def _number(self, value: Any) -> float:
        if self.kind == "bool":
            if value not in (False, True):
                raise _mismatch("true or false", value)
            return int(bool(value))
        if type(value) is bool or not issubclass(type(value), _NUMBER_TYPES):
            raise _mismatch("a number", value)
        if not abs(value) <= FLOAT_LIMITS["d"]:
            raise _mismatch("a finite number", value)
        if self.kind in ("float", "stepped"):
            return float(value)
        if value != int(value) or (value < 0 and self.kind == "flags"):
            raise _mismatch("a mask" if self.kind == "flags" else "a whole number", value)
        return int(value)

    def _steps(self, number: float) -> int:
        numerator, denominator = self._ratio
        steps = number * denominator / numerator + 0.5
        return math.floor(min(max(steps, self.first_step), self.first_step + self.high)) - self.first_step

    def _pack(self, numbers: Sequence[float]) -> bytes:
        low, high = self.low, self.high
        if self.kind == "flags":
            numbers = [int(number) & int(high) for number in numbers]
        else:
            numbers = [low if number < low else high if number > high else number for number in numbers]
        if self.kind == "float":
            # Whatever would be stored as -0.0 becomes 0.0, so that equal values have equal bytes.
            tiny = 2.0**-150 if self.code == "f" else 0.0
            numbers = [number if abs(number) > tiny else 0.0 for number in numbers]
        return struct.pack(f"<{len(numbers)}{self.code}", *numbers)

    def _value(self, numbers: Sequence[Any]) -> Any:
        if self.kind == "stepped":
            numerator, denominator = self._ratio
            numbers = [(number + self.first_step) * numerator / denominator for number in numbers]
        if self.lanes > 1:
            return list(numbers)
        if self.options:
            return [option for bit, option in enumerate(self.options) if numbers[0] >> bit & 1]
        return bool(numbers[0]) if self.kind == "bool" else numbers[0]


def _f32_at_most(bound: float) -> float:
    (bits,) = struct.unpack("<I", struct.pack("<f", bound))
    nearest: float = struct.unpack("<f", struct.pack("<I", bits))[0]
    if nearest > bound:
        nearest = struct.unpack("<f", struct.pack("<I", bits + (-1 if bound > 0 else 1)))[0]
    return nearest


def _sequence(value: object, expected: str) -> Sequence[Any]:
    if not isinstance(value, (list, tuple)):
        raise _mismatch(expected, value)
    return value


def _mismatch(expected: str, value: object) -> InputError:
    return InputError(f"expected {expected}, got {value!r:.80}")
