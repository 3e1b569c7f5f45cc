import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from meshnode.cli import refusing_bad_input
from meshnode.sidecar.options import Jitter, Lag, Loss, Quic

DEFAULT_PLAYERS = 4
DEFAULT_SECONDS = 6.0

app = typer.Typer()


@app.command()
def demo(
    players: Annotated[int | None, Option(min=1, max=64, help="[default: 4, or the trace's]")] = None,
    seconds: Annotated[float | None, Option(min=0.01, max=86400, help="[default: 6, or the trace's]")] = None,
    game: Annotated[str | None, Option(metavar="GAME.py", help="Or horse_race, ants or arena.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Recorded inputs, as JSON Lines.")] = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="The trace's input schema.")] = None,
    tick_rate: Annotated[int, Option(min=1, max=240, metavar="HZ")] = 60,
    as_json: Annotated[bool, Option("--json", help="Print only the outcome, as one object.")] = False,
    lag: Lag = 0,
    jitter: Jitter = 0,
    loss: Loss = 0,
    quic: Quic = None,
) -> None:
    """Watch real node processes play a game on loopback."""
    from meshnode.cli.demo.match import Demo, DemoFailed
    from meshnode.game import Game
    from meshnode.inputs import Schema
    from meshnode.inputs.traces import read_trace
    from meshnode.session.driver import run_loop

    with refusing_bad_input():
        with redirect_stdout(sys.stderr):
            loaded = Game.load(game or "horse_race") if game or not trace else None
        declared = Schema.load(schema) if schema else loaded.schema if loaded else None
        if schema and not (trace or game):
            raise ValueError("--schema describes a --trace or a --game; give one")
        if trace and not declared:
            raise ValueError("--trace needs --schema FILE")
        recorded = read_trace(trace, declared) if trace and declared else None
        ticks = recorded.ticks if recorded else round(DEFAULT_SECONDS * tick_rate)
        match = Demo(
            players or (recorded.players if recorded else DEFAULT_PLAYERS),
            max(1, round(seconds * tick_rate)) if seconds else ticks,
            tick_rate,
            declared,
            loaded,
            recorded,
        )
        options = ["--lag", lag, "--jitter", jitter, "--loss", loss, *(["--quic", quic] if quic else [])]
        try:
            if as_json:
                with redirect_stdout(sys.stderr):  # whatever the game prints
                    run_loop(match.play(options))
                    outcome = match.outcome()
                print(json.dumps(outcome))
            else:
                from meshnode.cli.demo.view import showing

                with showing(match):
                    run_loop(match.play(options))
        except DemoFailed as error:
            typer.echo(f"meshnode: {error}", err=True)
            raise typer.Exit(1) from None
    raise typer.Exit(0 if match.agreed else 1)
