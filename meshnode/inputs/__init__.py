"""Input schemas, the sparse encoding of inputs, and generated accessors for other languages."""

from meshnode.inputs.errors import InputError, SchemaError
from meshnode.inputs.payload import MAX_CARRIED_BYTES, MAX_LOCAL_PLAYERS, MAX_PAYLOAD_BYTES
from meshnode.inputs.rules import OpaqueRules, SchemaRules, check_opaque, rules_for
from meshnode.inputs.schema import Input, Schema, schema_for

__all__ = [
    "MAX_CARRIED_BYTES",
    "MAX_LOCAL_PLAYERS",
    "MAX_PAYLOAD_BYTES",
    "Input",
    "InputError",
    "OpaqueRules",
    "Schema",
    "SchemaError",
    "SchemaRules",
    "check_opaque",
    "rules_for",
    "schema_for",
]
