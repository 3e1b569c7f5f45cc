from importlib.util import find_spec

import typer

from meshnode.cli import refusing_bad_input

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def arena(context: typer.Context) -> None:
    """Play the sample arena in a window: `arena host --players 2`, then `arena join CODE`.

    Arrow keys or WASD move, and space fires. Every option of `host`, `join` and `run` applies.
    """
    with refusing_bad_input():
        if find_spec("pygame") is None:
            raise ValueError("the arena needs pygame: install meshnode with its `arena` extra")
        from meshnode.cli.arena.window import main

        main(context.args)
