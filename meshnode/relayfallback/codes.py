"""Join codes, such as `H7M-R4X-QW2`: 36 random bits, after an optional prefix that names a relay."""

import re
from collections.abc import Callable

# No vowels, so no words. None looks like another, and of each rhyming group in English (B C D P T V, A J K,
# M N, F S) there is one.
ALPHABET = "24679CFHJLMQRWXY"
RANDOM_SYMBOLS = 9
MAX_PREFIX_SYMBOLS = 3


def new_code(prefix: str, entropy: Callable[[int], bytes]) -> str:
    return _grouped(prefix + "".join(ALPHABET[byte % len(ALPHABET)] for byte in entropy(RANDOM_SYMBOLS)))


def parse_code(text: str) -> str:
    """A code as typed, in any case and with any spaces or dashes, in its usual form. Raises ValueError."""
    symbols = _symbols(text, "join code")
    if not 0 <= len(symbols) - RANDOM_SYMBOLS <= MAX_PREFIX_SYMBOLS:
        raise ValueError(f"{text!r:.40} is not a join code: one looks like H7M-R4X-QW2")
    return _grouped(symbols)


def parse_prefix(text: str) -> str:
    symbols = _symbols(text, "code prefix")
    if len(symbols) > MAX_PREFIX_SYMBOLS:
        raise ValueError(f"a code prefix has at most {MAX_PREFIX_SYMBOLS} symbols")
    return symbols


def prefix_of(code: str) -> str:
    return code.replace("-", "")[:-RANDOM_SYMBOLS]


def _symbols(text: str, what: str) -> str:
    symbols = re.sub(r"[\W_]", "", text).upper()
    if wrong := [symbol for symbol in symbols if symbol not in ALPHABET]:
        raise ValueError(f"{text!r:.40} is not a {what}: it has {wrong[0]!r}, and codes use only {ALPHABET}")
    return symbols


def _grouped(symbols: str) -> str:
    return re.sub(r"(?<=.)(?=(...)+$)", "-", symbols)
