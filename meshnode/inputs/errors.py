from collections.abc import Collection
from unicodedata import normalize


class SchemaError(ValueError):
    """A schema that cannot be used. The message names the place and the cause."""


class InputError(ValueError):
    """An input that its schema does not allow."""


def unknown(what: str, name: object, known: Collection[str]) -> str:
    composed = normalize("NFC", str(name)[:1000])
    for each in known:  # two spellings that look the same
        if each != name and not each.isascii() and normalize("NFC", each) == composed:
            return f"unknown {what} {name!a}: its accents are encoded differently from those of {each!a}"
    return f"unknown {what} {name!r:.80} (known: {', '.join(known) or 'none'})"
