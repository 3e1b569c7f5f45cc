"""The session file: who plays, where they are, and on what settings."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import coincurve
import msgspec
from msgspec import Struct

from meshnode.inputs import Schema
from meshnode.inputs.textfile import parse_toml, read_text
from meshnode.net.address import parse_address
from meshnode.trust.identity import KEY_BYTES
from meshnode.trust.terms import MAX_PLAYERS, Settings, Terms

MAX_FILE_MIB = 1
MAX_SPECTATORS = 64
SETTINGS = (
    "name",
    "tick_rate",
    "schema",
    "build",
    "input_delay",
    "late",
    "wait_for_ready",
    "drop_timeout_ms",
    "stall_timeout_ms",
    "window_kib",
)

T = TypeVar("T")
Mode = Literal["auto", "mesh", "relay"]


@dataclass(frozen=True)
class SessionFile:
    path: Path
    terms: Terms  # without the relay's key, which the relay's URL gives
    addresses: dict[bytes, tuple[str, int]]
    names: dict[bytes, str]
    spectators: tuple[bytes, ...]
    relay: str | None
    mode: Mode


class _Spectator(Struct):
    key: str
    address: str | None = None
    name: str = ""


class _Player(_Spectator):
    joins_late: bool = False


class _Layout(Struct):
    players: list[dict[str, Any]] = []
    spectators: list[dict[str, Any]] = []
    relay: str | None = None
    mode: Mode = "auto"


def read_session(path: Path, *, build: str = "") -> SessionFile:
    """Raises ValueError with one sentence that names the file, the place and the cause."""
    try:
        table = parse_toml(read_text(path, MAX_FILE_MIB))
        return _session(path, table | {"build": build} if build else table)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def make_settings(given: dict[str, Any]) -> Settings:
    """Checked settings from what a user wrote, with `schema` already as canonical JSON."""
    return _convert(given, Settings, "")


def _session(path: Path, table: dict[str, Any]) -> SessionFile:
    _refuse_unknown(table, [*SETTINGS, *_Layout.__struct_fields__], "")
    layout = _convert(table, _Layout, "")
    settings = make_settings({name: table[name] for name in SETTINGS if name in table})
    if settings.schema:
        settings = msgspec.structs.replace(settings, schema=Schema.load(path.parent / settings.schema).json)
    if layout.mode == "relay" and not layout.relay:
        raise ValueError('mode = "relay" needs relay = "URL"')
    if not 0 < len(layout.players) <= MAX_PLAYERS:
        raise ValueError(f"it lists {len(layout.players)} [[players]], and needs 1 to {MAX_PLAYERS}")
    if len(layout.spectators) > MAX_SPECTATORS:
        raise ValueError(f"it lists {len(layout.spectators)} [[spectators]]; the limit is {MAX_SPECTATORS}")

    players = _entries(layout.players, _Player, "players")
    places: dict[bytes | tuple[str, int], str] = {}
    keys, addresses, names = [], {}, {}
    for place, entry in (players | _entries(layout.spectators, _Spectator, "spectators")).items():
        try:
            keys.append(key := _public_key(entry.key))
            names[key] = entry.name
            if places.setdefault(key, place) != place:
                raise ValueError(f"duplicate key: {places[key]} has the same one")
            if entry.address:
                addresses[key] = address = _address(entry.address)
                if places.setdefault(address, place) != place:
                    raise ValueError(f"duplicate address: {places[address]} has the same one")
            elif place in players and not layout.relay:
                raise ValueError("`address` is missing, and only a session with a relay can do without")
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    terms = Terms(settings, tuple(keys[: len(players)]), _count_founders(players))
    return SessionFile(path, terms, addresses, names, tuple(keys[len(players) :]), layout.relay, layout.mode)


def _entries(tables: list[dict[str, Any]], kind: type[T], section: str) -> dict[str, T]:
    entries = {}
    for index, table in enumerate(tables):
        place = f"{section}[{index}]"
        _refuse_unknown(table, [field.name for field in msgspec.structs.fields(kind)], f"{place}: ")  # type: ignore[arg-type]
        entries[place] = _convert(table, kind, f"{place}: ")
    return entries


def _count_founders(players: dict[str, _Player]) -> int:
    founders = sum(not player.joins_late for player in players.values())
    if not founders:
        raise ValueError("every player has joins_late = true, so nobody starts the match")
    for place, player in list(players.items())[:founders]:
        if player.joins_late:
            raise ValueError(f"{place}: list a player with joins_late = true after those who start the match")
    return founders


def _public_key(text: str) -> bytes:
    try:
        key = bytes.fromhex(text)
        if len(key) == KEY_BYTES:
            return coincurve.PublicKey(key).format()
    except ValueError:
        pass
    # Not quoted, since it may be a secret key pasted by mistake.
    raise ValueError("`key` is not a public key: give the 66 hex digits that `meshnode keygen` printed")


def _address(text: str) -> tuple[str, int]:
    try:
        host, port = parse_address(text)
    except ValueError as error:
        raise ValueError(f"`address`: {error}") from None
    if not port:
        raise ValueError("`address` needs a port from 1 to 65535")
    return host.lower(), port


def _refuse_unknown(table: dict[str, Any], known: Collection[str], place: str) -> None:
    for name in table:
        if name not in known:
            if name in SETTINGS or name in _Layout.__struct_fields__:
                advice = "move it above the first [[players]]"
            elif close := difflib.get_close_matches(name.lower(), known, 1):
                advice = f"did you mean {close[0]!r}?"
            else:
                advice = f"the settings are {', '.join(known)}"
            raise ValueError(f"{place}unknown setting {name!r:.80}; {advice}")


_EXPECTED = {
    "tick_rate": "a whole number from 1 to 240, or 0 for messages only",
    "input_delay": '"auto" or a number of ticks from 0 to 120',
    "late": '"lapse" or "wait"',
    "wait_for_ready": "true or false, without quotes",
    "drop_timeout_ms": "a whole number from 500 to 600000",
    "stall_timeout_ms": "a whole number from 1000 to 1800000",
    "window_kib": "a whole number from 16 to 4096",
    "mode": '"auto", "mesh" or "relay"',
    "players": "one [[players]] section for each player",
    "spectators": "one [[spectators]] section for each spectator",
}


def _convert(table: dict[str, Any], kind: type[T], place: str) -> T:
    trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in table.items()}
    try:
        return msgspec.convert(trimmed, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        name = path.rstrip("`").partition("[")[0]
        if name in _EXPECTED:
            cause = f"expected {_EXPECTED[name]}, got {table[name]!r:.30}"
        raise ValueError(place + (f"{name}: " if name else "") + cause[0].lower() + cause[1:]) from None
