"""What the tick layer may do with payloads: clean, repeat, carry over and combine them.

Every node runs these on every input, and players repeat themselves, so the results are cached.
"""

from functools import lru_cache

from meshnode.inputs.errors import InputError
from meshnode.inputs.payload import MAX_CARRIED_BYTES, SEPARATOR, Part, Parts, command_bytes, entries, join
from meshnode.inputs.schema import Schema, schema_for

CACHED_PAYLOADS = 1024


def check_opaque(payload: bytes) -> bytes:
    if len(payload) > MAX_CARRIED_BYTES:
        raise InputError(f"the payload is {len(payload)} bytes, and the limit is {MAX_CARRIED_BYTES}")
    return payload


class OpaqueRules:
    """With no schema a payload may be a command, so it is never repeated, combined or lost."""

    def clean(self, payload: bytes) -> bytes:
        return payload if len(payload) <= MAX_CARRIED_BYTES else b""

    def held(self, payload: bytes) -> bytes:
        return b""

    def carried(self, payload: bytes) -> bytes:
        return payload

    def merge(self, carried: bytes, payload: bytes) -> bytes | None:
        return None if carried and payload else carried or payload

    def gather(self, earlier: bytes, later: bytes) -> bytes | None:
        return self.merge(earlier, later)

    def overlay(self, earlier: bytes, later: bytes) -> bytes:
        return later

    predict = held


class SchemaRules:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        controls = list(enumerate(schema.controls))
        self._toggles = {index for index, control in controls if control.hint == "toggle"}
        self._repeating = set(range(len(controls))) - self._toggles
        self._bits = {
            index
            for index, control in controls
            if control.kind in ("bool", "flags") and not control.is_array and control.hint != "axis"
        }
        self._taps = (
            self._bits | self._toggles | {i for i, control in controls if control.hint == "momentary"}
        )
        cached = lru_cache(maxsize=CACHED_PAYLOADS)
        self._cached_clean = cached(self._clean)
        self._cached_held = cached(self._held)
        self._cached_carried = cached(self._carried)

    def clean(self, payload: bytes) -> bytes:
        # Long payloads are rare, and a stranger's could be of any size: keep them out of the cache.
        return self._cached_clean(payload) if len(payload) < 256 else self._clean(payload)

    def held(self, payload: bytes) -> bytes:
        return self._cached_held(payload)

    def carried(self, payload: bytes) -> bytes:
        return self._cached_carried(payload)

    def merge(self, carried: bytes, payload: bytes) -> bytes | None:
        if not carried:
            return payload
        parts = self._schema.split(payload)
        for local, earlier in self._schema.split(carried).items():
            parts.setdefault(local, Part()).commands[:0] = earlier.commands
        return _join_if_it_fits(parts)

    def gather(self, earlier: bytes, later: bytes) -> bytes | None:
        parts = self._schema.split(later)
        for local, before in self._schema.split(earlier).items():
            part = parts.setdefault(local, before)
            if part is before:
                continue
            part.commands[:0] = before.commands
            for index in self._taps.intersection(before.controls):
                tap = before.controls[index]
                now = part.controls.setdefault(index, tap)
                if index in self._bits:
                    part.controls[index] = bytes(a | b for a, b in zip(tap, now, strict=True))
        return _join_if_it_fits(parts)

    def overlay(self, earlier: bytes, later: bytes) -> bytes:
        """`later`, with the part of `earlier` for each local player that `later` does not mention."""
        if not (_has_guests(earlier) or _has_guests(later)):
            return later
        return join(self._schema.split(earlier) | self._schema.split(later))

    predict = held  # a player most likely goes on holding what is held, and repeats no toggle or command

    def _clean(self, payload: bytes) -> bytes:
        try:
            return self._schema.check(payload)
        except InputError:
            return b""

    def _is_all_held(self, payload: bytes) -> bool:
        return self._repeating.issuperset(dict(entries(payload)))

    def _held(self, payload: bytes) -> bytes:
        if self._is_all_held(payload):
            return payload
        return join(
            {
                local: Part(
                    {index: data for index, data in part.controls.items() if index not in self._toggles}
                )
                for local, part in self._schema.split(payload).items()
            }
        )

    def _carried(self, payload: bytes) -> bytes:
        if self._is_all_held(payload):
            return b""
        parts = self._schema.split(payload)
        return join({local: Part({}, part.commands) for local, part in parts.items() if part.commands})


@lru_cache(maxsize=16)
def rules_for(schema_json: str) -> OpaqueRules | SchemaRules:
    schema = schema_for(schema_json)
    return SchemaRules(schema) if schema else OpaqueRules()


def _has_guests(payload: bytes) -> bool:
    """Whether a clean payload mentions a local player other than 0."""
    return bool(payload) and payload[0] == SEPARATOR


def _join_if_it_fits(parts: Parts) -> bytes | None:
    return join(parts) if command_bytes(parts) <= MAX_CARRIED_BYTES else None
