"""Reading the files that people write."""

import json
import re
import tomllib
import unicodedata
from os import PathLike
from typing import Any

MIB = 1 << 20


def read_text(path: str | PathLike[str], limit_mib: int) -> str:
    """Raises ValueError with the cause. The caller names the file."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limit_mib * MIB + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limit_mib * MIB:
        raise ValueError(f"the file is over the limit of {limit_mib} MiB")
    return text


def parse_json(text: str) -> Any:
    """Raises ValueError with the place and the cause."""
    try:
        return json.loads(text, object_pairs_hook=_object, parse_float=lambda digits: whole(float(digits)))
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        advice = _json_advice(text[: error.pos], text[error.pos :])
        raise ValueError(f"{line}column {error.colno}: not JSON: {error.msg}{advice}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError with the place and the cause."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause = str(error).replace("Cannot overwrite a value", "duplicate setting")
        if place := re.search(r"line (\d+), column (\d+)\)$", cause):
            cause += _pasted(text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :])
        raise ValueError(cause) from None


def whole(number: float) -> float:
    """JSON has one kind of number, and some writers, such as Godot's, spell 4 as 4.0."""
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def _json_advice(before: str, rest: str) -> str:
    if rest.startswith(("//", "/*", "#")):
        return "; JSON has no comments"
    if rest.startswith(("}", "]")) and before.rstrip().endswith(","):
        return "; remove the trailing comma"
    return _pasted(rest) if rest or before.strip() else "; it is empty"


def _pasted(rest: str) -> str:
    """Name what a web page or a word processor has left where parsing stopped, since it looks right."""
    if rest.startswith("```"):
        return "; remove the Markdown fence (```)"
    if rest[:1].isascii():
        return ""
    return f"; retype the {unicodedata.name(rest[0], 'character').lower()} (U+{ord(rest[0]):04X}) there"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for key, value in pairs:
        if key in made:
            raise ValueError(f"the key {key!r:.80} appears twice")
        made[key] = value
    return made
