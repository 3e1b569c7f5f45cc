"""Scores are JSON values, as a game's `score` returns them or a player claims them."""

from typing import Any, NamedTuple

import msgspec

from meshnode.replay import ReplayError

MAX_SCORE_BYTES = 4096


class Claim(NamedTuple):
    score: Any
    tick: int | None = None  # after which the game had that score; None is the last


def encode_claim(score: Any) -> bytes:
    """None claims nothing."""
    try:
        encoded = b"" if score is None else msgspec.json.encode(score)
    except (TypeError, RecursionError) as error:
        raise ReplayError(f"a score must be a JSON value: {error}") from None
    if len(encoded) > MAX_SCORE_BYTES:
        raise ReplayError(f"a score is limited to {MAX_SCORE_BYTES} bytes of JSON")
    return encoded


def decode_claim(text: str | bytes) -> Any:
    if len(text) > MAX_SCORE_BYTES:
        raise ReplayError(f"a score is limited to {MAX_SCORE_BYTES} bytes of JSON")
    try:
        return msgspec.json.decode(text) if text else None
    except (ValueError, RecursionError) as error:
        raise ReplayError(f"the claimed score must be JSON, such as 120 or [3,1]: {error}") from None


def show(score: Any) -> str:
    return msgspec.json.encode(score).decode()
