from typing import Annotated

import typer

from meshnode.cli import refusing_bad_input

app = typer.Typer()


@app.command()
def synctest(
    game: Annotated[str, typer.Argument(metavar="GAME.py", help="The game module, or a sample's name.")],
    players: Annotated[int, typer.Option(min=1, max=64)] = 2,
    ticks: Annotated[int, typer.Option(min=1, max=1_000_000)] = 600,
    seed: Annotated[int, typer.Option(min=0, max=2**53, help="For the made-up inputs.")] = 0,
) -> None:
    """Check that a game is deterministic. Exits with 1, naming the tick and the cause, if it is not."""
    from meshnode.game.synctest.verdict import find_fault

    with refusing_bad_input():
        fault = find_fault(game, players, ticks, seed)
    if fault:
        print(f"{game} is not deterministic. {fault}")
        raise typer.Exit(1)
    print(f"{game} is deterministic: {ticks} ticks of {players} players, rolled back and in fresh processes")
