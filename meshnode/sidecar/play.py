"""The client for an ordinary game loop: give this frame's input, advance, draw.

The node is a child process, so a slow frame never holds up the other players.
"""

import argparse
import logging
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from meshnode.game.module import Game
from meshnode.game.planner import MAX_TICKS_PER_FRAME, Tuning
from meshnode.game.requests import Request
from meshnode.game.session import Session
from meshnode.sidecar.child import Child
from meshnode.sidecar.native import read_native
from meshnode.ticks.notices import Desync, Ended, GameEvent, Paused, Problem, Started
from meshnode.ticks.records import MAX_MESSAGE_BYTES

USAGE = "the command must be `host --players N`, `join CODE` or `run SESSION.toml --key FILE`"

log = logging.getLogger("meshnode")


@contextmanager
def play(
    game: Any,
    command: Sequence[str | PathLike[str]] | None = None,
    *,
    wait: bool = True,
    desync_folder: str | PathLike[str] = ".",
    program: Sequence[str] = (sys.executable, "-m", "meshnode"),
    **tuning: Any,
) -> Iterator["Client"]:
    """Be in a match for the length of a `with` block.

    `game` is a module or its file, or None for a game that obeys `requests`. `command` is the arguments of
    the sidecar `program`: by default, those that this program was given. `tuning` is the fields of `Tuning`.
    """
    arguments = [str(each) for each in (sys.argv[1:] if command is None else command)]
    if arguments[:1] not in (["host"], ["join"], ["run"]):
        raise _exit(USAGE) if command is None else ValueError(USAGE)
    loaded, tuned = None if game is None else Game.load(game), Tuning(**tuning)
    with TemporaryDirectory() as folder:
        if arguments[0] != "run" and loaded and loaded.schema_json:
            schema = Path(folder, "schema.json")
            schema.write_text(loaded.schema_json, encoding="utf-8")
            arguments[1:1] = ["--schema", str(schema)]
        if arguments[0] == "host":
            arguments[1:1] = _no_open_seats(arguments)
        child = Child([*program, *arguments, "--native-events"])
        client = Client(child, loaded, tuned, Path(desync_folder))
        try:
            try:
                if wait:
                    client.wait()
            except ConnectionError as error:
                raise _exit(error) if command is None else error from None
            yield client
        finally:
            client.close()


def _exit(cause: object) -> SystemExit:
    """The program's own arguments come from a player, who has no use for a traceback."""
    print(f"{Path(sys.argv[0]).name}: {cause}", file=sys.stderr)
    return SystemExit(2)


def _no_open_seats(arguments: list[str]) -> list[str]:
    """A seat that `init` never heard of would crash most games. A later --max-players overrides this."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--players", nargs="?")
    players = parser.parse_known_args(arguments)[0].players
    return ["--max-players", players] if players and players.isdecimal() else []


class Client:
    def __init__(self, child: Child, game: Game | None, tuning: Tuning, desync_folder: Path) -> None:
        self.game = game
        self.code: str | None = None  # for others to join with
        self.lobby: list[dict[str, Any]] = []  # its players
        self.paused = False
        self.ended: Ended | None = None
        self.desync: Desync | None = None  # the earliest
        self._child = child
        self._tuning = tuning
        self._desync_folder = desync_folder
        self._session: Session | None = None
        self._given: list[bytes] = []

    @property
    def session(self) -> Session:
        if self._session is None:
            raise ValueError("the match has not started: call wait() until it returns True")
        return self._session

    @property
    def seat(self) -> int | None:
        """None for a spectator."""
        return self.session.started.you

    @property
    def tick_rate(self) -> int:
        return self.session.started.charter.genesis.terms.settings.tick_rate

    @property
    def state(self) -> Any:
        return self.session.state

    @property
    def effects(self) -> list[Any]:
        """What the last frame's steps gave to `tick.once` and `tick.when_final`."""
        return self.session.planner.effects()

    @property
    def predicted_tick(self) -> int:
        return self.session.planner.predicted_tick

    @property
    def final_tick(self) -> int:
        return self.session.planner.final_tick

    @property
    def rollback(self) -> int:
        return self.session.planner.rollback

    @property
    def speed(self) -> float:
        return self.session.planner.speed

    @property
    def ping_ms(self) -> float | None:
        """The round trip to the farthest player."""
        links = self.session.status.links if self.session.status else ()
        return max((link.rtt_ms for link in links if link.rtt_ms is not None), default=None)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether the match has started. Raises ConnectionError if it never will."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while self._session is None:
            if self.ended:
                raise ConnectionError(f"the match did not start: {self.ended.reason}")
            if not self._read(None if deadline is None else max(0, deadline - time.monotonic())):
                return False
        return True

    def input(
        self,
        controls: Mapping[str, Any] | None = None,
        commands: Sequence[Mapping[str, Any]] | None = None,
        *,
        payload: bytes | None = None,
        local: int = 0,
    ) -> None:
        """The whole state of one local player's controls in this frame. It goes out with the frame."""
        self._given.append(self.session.encode(controls, commands, payload=payload, local=local))

    def advance(self) -> Any:
        """Step the game up to the present, and return its state."""
        self._begin_frame()
        state = self.session.advance()
        self._child.flush()
        return state

    def requests(self) -> list[Request]:
        """In place of `advance`, for a game that keeps its own state."""
        self._begin_frame()
        return self.session.requests()

    def send(self, data: bytes) -> None:
        if not isinstance(data, bytes) or len(data) > MAX_MESSAGE_BYTES:
            raise ValueError("a message is bytes, and at most 1 MiB of them")
        self.op("send", data=data)

    def draw(self, id: str) -> None:
        self.op("draw", id=id)

    def input_delay(self, ticks: int | None) -> None:
        """None is automatic."""
        self.op("input_delay", ticks="auto" if ticks is None else ticks)

    def checksum(self, tick: int, value: str) -> None:
        self.op("checksum", tick=tick, value=value)

    def op(self, op: str, /, **fields: object) -> None:
        """Any op of the sidecar's, such as ready, pause, resume, start or kick. A refusal is logged."""
        self._child.op(op, **fields)
        self._child.flush()

    def close(self) -> None:
        try:
            if self.game and self._session and (checked := self._session.newest_checked()):
                tick, state = checked
                if (score := self.game.score(state)) is not None:
                    self._child.op("score", value=score, tick=tick)
        finally:
            last_lines = self._child.close()
        if self._session:
            self._take(last_lines)

    def _begin_frame(self) -> None:
        """Events come first, so that this frame's input is not mistaken for one that the node has sent."""
        while self.session.planner.backlog < MAX_TICKS_PER_FRAME and self._read(0):
            pass
        for payload in self._given:
            self.session.give(payload)
        self._given.clear()
        self._child.flush()

    def _read(self, timeout_s: float | None) -> bool:
        lines = self._child.read(timeout_s)
        self._take(lines or [])
        if self._child.is_gone and not self.ended:
            self._take_event(Ended(f"the node exited with status {self._child.process.wait()}", None))
        return lines is not None

    def _take(self, lines: list[dict[str, Any]]) -> None:
        for line in lines:
            if line["event"] == "native":
                self._take_event(read_native(line))
            elif line["event"] == "lobby":
                self.code, self.lobby = line["code"], line["players"]
            elif line["event"] == "error":
                self._take_event(Problem(line["message"]))

    def _take_event(self, event: GameEvent) -> None:
        if self._session:
            self._session.take(event)
        match event:
            case Started():
                self._session = Session(self._child, event, self.game, self._tuning)
            case Paused():
                self.paused = event.paused
            case Problem():
                log.warning("%s", event.message)
            case Ended():
                self.ended = event
            case Desync() if self.desync is None or event.tick < self.desync.tick:
                self.desync = event
                players = ", ".join(map(str, event.players))
                log.error(
                    "desync at tick %d, odd players: %s%s", event.tick, players, self._save_state(event)
                )

    def _save_state(self, desync: Desync) -> str:
        if (text := self.session.state_text(desync.tick)) is None:
            return ""
        match = self.session.started.charter.genesis.session_id.hex()[:8]
        path = self._desync_folder / f"desync-{match}-tick{desync.tick}-player{self.seat}.json"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.format(text) + b"\n")
        except OSError as error:
            return f". This player's state could not be saved: {error}"
        return f". This player's state is in {path}: compare it with the others'"
