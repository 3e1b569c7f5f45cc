from pathlib import Path
from typing import Annotated

import typer

from meshnode.cli import refusing_bad_input

MAX_GRAPH_MIB = 32

app = typer.Typer()


@app.command()
def order(
    graph: Annotated[Path, typer.Argument(help="A JSON file of members and events, parents first.")],
    elections_only: Annotated[
        bool, typer.Option("--elections-only", help="Leave out the early decision, as plain hashgraph does.")
    ] = False,
) -> None:
    """Print the rounds, fame and final order of an event graph, as a node's own engine finds them."""
    import msgspec

    from meshnode.inputs.textfile import parse_json, read_text
    from meshnode.voting.graphfile import GraphFile, NamedGraph

    with refusing_bad_input():
        try:
            file = msgspec.convert(parse_json(read_text(graph, MAX_GRAPH_MIB)), GraphFile)
            named = NamedGraph(file.members, early=not elections_only)
            for event in file.events:
                named.add(event)
        except ValueError as error:
            raise ValueError(f"{graph}: {error}") from None
    typer.echo(msgspec.json.encode(named.verdict()))
