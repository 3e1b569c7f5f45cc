import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from meshnode.cli import refusing_bad_input

if TYPE_CHECKING:
    from meshnode.replay.scores import Claim
    from meshnode.replay.verdict import Verdict

app = typer.Typer(name="replay", help="Verify, inspect, watch and share recordings.", no_args_is_help=True)

_GAME_OPTION = Option("--game", metavar="GAME.py", help="The game's file, or a sample's name.")
File = Annotated[Path, Argument(help="A recording, as --record writes it.")]
GameSource = Annotated[str, _GAME_OPTION]
OptionalGameSource = Annotated[str | None, _GAME_OPTION]
Score = Annotated[
    str | None, Option(metavar="JSON", help="A claimed score, in place of the one in the file.")
]
ScoreTick = Annotated[int | None, Option("--tick", min=0, help="The tick of that score, if not the last.")]
Listen = Annotated[str, Option(metavar="HOST:PORT", help="Where to listen. Port 0 is any free port.")]


def _print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def _fail(reason: object) -> NoReturn:
    """For a file that is not valid. A file that cannot be opened, or a bad argument, exits with 2."""
    print(f"meshnode: {reason}", file=sys.stderr)
    raise typer.Exit(1)


def _claim(score: str | None, tick: int | None) -> "Claim | None":
    from meshnode.replay.scores import Claim, decode_claim

    if score is None and tick is not None:
        raise ValueError("--tick needs --score")
    return None if score is None else Claim(decode_claim(score), tick)


def _load(game: str) -> Any:
    from meshnode.game import Game

    with redirect_stdout(sys.stderr):
        return Game.load(game)


def _verify(file: Path, game: str | None, claim: "Claim | None") -> "Verdict":
    from meshnode.replay.verdict import verify

    if claim is not None and game is None:
        raise ValueError("--score needs --game, which works out the true score")
    with redirect_stdout(sys.stderr):  # a game may print
        return verify(file, None if game is None else _load(game), claim)


@app.command()
def verify(file: File, game: OptionalGameSource = None, score: Score = None, tick: ScoreTick = None) -> None:
    """Check every signature, run the game if given, and compare a claimed score. Exit 1 if not valid."""
    with refusing_bad_input():
        verdict = _verify(file, game, _claim(score, tick))
    _print_json(verdict)
    raise typer.Exit(0 if verdict.valid else 1)


@app.command()
def info(file: File) -> None:
    """Print what a recording holds: settings, players, roster changes and counts."""
    from meshnode.replay import ReplayError
    from meshnode.replay.info import describe
    from meshnode.replay.recording import Recording

    with refusing_bad_input(), file.open("rb") as opened:
        try:
            _print_json(describe(Recording(opened)))
        except ReplayError as error:
            _fail(f"{file}: {error}")


@app.command()
def export(
    file: File,
    raw_inputs: Annotated[bool, Option("--raw-inputs", help="Give payloads, not decoded controls.")] = False,
) -> None:
    """Print a recording as JSON Lines: the events that the sidecar gave the game."""
    from meshnode.replay import ReplayError
    from meshnode.replay.playback import as_spectated
    from meshnode.replay.recording import Recording
    from meshnode.sidecar.events import Renderer, encode_json

    with refusing_bad_input():
        opened = file.open("rb")
    with opened:
        try:
            for line in Renderer(raw_inputs=raw_inputs).objects(as_spectated(Recording(opened))):
                sys.stdout.buffer.write(encode_json(line) + b"\n")
        except ReplayError as error:
            _fail(f"{file}: {error}")


@app.command()
def upload(
    file: File,
    url: Annotated[str, Argument(help="The address of a score service.")],
    score: Score = None,
    tick: ScoreTick = None,
) -> None:
    """Send a recording to a score service, and print the link to its page. Exit 1 if it is not taken."""
    import asyncio

    from meshnode.replay import ReplayError
    from meshnode.replay.upload import check_url, upload

    with refusing_bad_input():
        check_url(url)
        claim = _claim(score, tick)
        try:
            print(asyncio.run(upload(url, file, claim)))
        except ReplayError as error:
            _fail(error)


@app.command()
def serve(
    game: GameSource,
    listen: Listen = "127.0.0.1:8400",
    database: Annotated[Path, Option(metavar="FILE", help="The SQLite file.")] = Path("scores.db"),
    max_upload_mib: Annotated[int, Option(min=1, max=512, help="Limit on one upload.")] = 16,
    max_unpacked_mib: Annotated[int, Option(min=1, help="Limit on what it unpacks to.")] = 256,
    max_seconds: Annotated[float, Option(min=0.1, max=86_400, help="Limit on the time to run it.")] = 60,
) -> None:
    """Run a score service for one game. Its first line of output is {"url": "..."}."""
    from meshnode.net.address import parse_address
    from meshnode.replay.hosting import serve_scores
    from meshnode.replay.workers import Limits, Workers

    with refusing_bad_input():
        limits = Limits(max_upload_mib << 20, max_unpacked_mib << 20, max_seconds)
        serve_scores(_load(game), Workers(game, limits), parse_address(listen), database)


@app.command()
def view(
    file: File,
    game: GameSource,
    score: Score = None,
    tick: ScoreTick = None,
    listen: Listen = "127.0.0.1:0",
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Watch a recording in a browser, until interrupted. Its first line of output is {"url": "..."}."""
    from msgspec import UNSET

    from meshnode.net.address import parse_address
    from meshnode.replay.hosting import serve_one
    from meshnode.replay.workers import OWN_FILE_LIMITS, Workers

    with refusing_bad_input():
        address, verdict = parse_address(listen), _verify(file, game, _claim(score, tick))
        if verdict.score is UNSET:  # a wrong claim is worth watching, but a broken file cannot be
            _fail(f"{file}: {verdict.reason}")
        workers = Workers(game, OWN_FILE_LIMITS)
        serve_one(_load(game), workers, address, file.read_bytes(), verdict, open_browser=browser)


@app.command()
def log(
    data: Annotated[Path, Argument(help="A relay's --data folder.")],
    session: Annotated[str | None, Argument(help="The match's id. Without it, they are listed.")] = None,
    file: Annotated[Path | None, Argument(help="A new file for its log.")] = None,
) -> None:
    """Export a match's signed chain from a relay's store, with every signature on every input."""
    import msgspec

    from meshnode.relayfallback.chain.audit import export_log
    from meshnode.relayfallback.chain.store import ChainStore
    from meshnode.trust.checkpoint import Charter

    with refusing_bad_input():
        if not (path := data / "chain.sqlite3").is_file():
            raise ValueError(f"{data} is not a relay's data folder: it has no {path.name}")
        with closing(ChainStore(path)) as store:
            for stored in map(store.log, store.matches()):
                genesis = msgspec.msgpack.decode(stored.charter or b"", type=Charter).genesis
                if session is None:
                    _print_json({"session": genesis.session_id.hex(), "name": genesis.terms.settings.name})
                elif file and session.lower() == genesis.session_id.hex():
                    return export_log(stored, file)
        if session is not None:
            raise ValueError(f"{data} has no match {session}" if file else "name a file for the log")


@app.command()
def audit(file: Annotated[Path, Argument(help="What `replay log` wrote.")]) -> None:
    """Check every input and link of an exported signed chain. Exit 1 if not valid."""
    from meshnode.inputs import rules_for
    from meshnode.relayfallback.chain.audit import audit, read_log
    from meshnode.ticks.notices import Ended
    from meshnode.ticks.stream import Tick

    found: dict[str, Any] = {"valid": True, "complete": False, "ticks": 0, "hash": None}
    with refusing_bad_input():
        try:
            charter, links = read_log(file)
            settings = charter.genesis.terms.settings
            found |= {"session": charter.genesis.session_id.hex(), "relay": settings.relay_key.hex()}
            for event in audit(charter, links, rules_for(settings.schema)):
                if isinstance(event, Tick):
                    found |= {"ticks": event.number + 1, "hash": event.hash.hex()}
                found["complete"] = isinstance(event, Ended)
        except ValueError as error:
            found |= {"valid": False, "reason": str(error)}
    _print_json(found)
    raise typer.Exit(0 if found["valid"] else 1)


@app.command(hidden=True)
def work() -> None:
    """What `serve` and `view` start to run the game."""
    from meshnode.replay.workers import work

    work()
