"""One lobby, and the match that comes of it: who may come in, and on what terms. All of it is stored."""

from typing import Literal

import msgspec
from msgspec import Struct

from meshnode.relayfallback.limits import Limits
from meshnode.relayfallback.messages import Enter, Join, Lobby, Meet, Mode, Person
from meshnode.trust.terms import Settings, Terms

DEFAULT_MAX_PLAYERS = 16
MAX_KICKED = 256
NO_BROWSERS = "this match runs as a peer-to-peer mesh, which a browser cannot join"


class Member(Struct):
    name: str
    meta: dict[str, str]
    is_spectator: bool
    is_browser: bool


class Room(Struct):
    id: str  # never used again, unlike a code
    code: str  # for a session file, a hash of the file
    origin: str  # who opened it
    settings: Settings
    size: int
    max_players: int
    mode: Mode
    host: str | None
    file: Meet | None = None
    members: dict[str, Member] = {}  # in order of arrival; after the start, one who has left keeps its seat
    kicked: list[str] = []
    is_locked: bool = False
    is_hurried: bool = False  # the host has said to start with those who are here
    terms: Terms | None = None
    runs_on: Literal["mesh", "relay"] | None = None

    @property
    def players(self) -> list[str]:
        if self.file:
            return [key for key in self.file.seats if key in self.members]
        return [key for key, member in self.members.items() if not member.is_spectator]

    @property
    def founders(self) -> list[str]:
        return list(self.file.seats[: self.size]) if self.file else self.players[: self.size]

    @property
    def is_chain_bound(self) -> bool:
        """Whether links between players are of no use, so that none need learn another's address."""
        return self.runs_on == "relay" if self.runs_on else self.mode == "relay"

    def check_fit(self, join: Join) -> None:
        """Raises ValueError if the joiner plays another game."""
        settings = self.settings
        if join.build != settings.build:
            raise ValueError(
                f"another game build: yours is {join.build!r}, and the host's is {settings.build!r}"
            )
        if join.schema not in (None, settings.schema):
            raise ValueError("another input schema: yours differs from the host's")
        if join.tick_rate not in (None, settings.tick_rate):
            raise ValueError(
                f"another tick rate: yours is {join.tick_rate}, and the host's is {settings.tick_rate}"
            )

    def admit(self, key: str, enter: Enter, is_spectator: bool, is_browser: bool, limits: Limits) -> None:
        """Raises ValueError with the reason."""
        if key in self.kicked:
            raise ValueError("the host has kicked you from this lobby")
        if is_browser and (self.runs_on or self.mode) == "mesh":
            raise ValueError(NO_BROWSERS)
        known = self.members.get(key)
        if known and known.is_spectator != is_spectator:
            role = "a spectator's" if known.is_spectator else "a player's"
            raise ValueError(f"your key is already {role} in this session; use another")
        if not known:
            if self.is_locked:
                raise ValueError("the host has locked this lobby")
            if is_spectator and len(self.members) - len(self.players) >= limits.spectators_per_session:
                raise ValueError(f"this session is full: it has {limits.spectators_per_session} spectators")
            if not is_spectator and len(self.players) >= self.max_players:
                raise ValueError(f"this session is full: all {self.max_players} seats are taken")
        self.members[key] = Member(enter.name, enter.meta, is_spectator, is_browser)

    def kick(self, player: int) -> str:
        players = self.players
        if not 0 <= player < len(players):
            raise ValueError(f"there is no player {player} in the lobby")
        if players[player] == self.host:
            raise ValueError("the host cannot kick itself")
        self.kicked = [*self.kicked, players[player]][-MAX_KICKED:]
        return players[player]

    def begin(self, runs_on: Literal["mesh", "relay"]) -> None:
        seats = self.file.seats if self.file else self.founders
        settings = msgspec.structs.replace(self.settings, open_seats=self.max_players - len(seats))
        self.terms = Terms(settings, tuple(map(bytes.fromhex, seats)), len(self.founders))
        self.runs_on = runs_on

    def describe(self) -> Lobby:
        people = {key: Person(key, member.name, member.meta) for key, member in self.members.items()}
        players = [people.pop(key) for key in self.players]
        code = "" if self.file else self.code
        return Lobby(code, players, list(people.values()), self.host, self.size, self.is_locked, self.mode)
