from collections.abc import Collection


class SchemaError(ValueError):
    """A schema that cannot be used. The message names the place and the cause."""


class InputError(ValueError):
    """An input that its schema does not allow."""


def unknown(what: str, name: object, known: Collection[str]) -> str:
    return f"unknown {what} {name!r:.80} (known: {', '.join(known) or 'none'})"
