from typing import Annotated

import typer
from typer import Option

from meshnode.cli import refusing_bad_input

app = typer.Typer()


@app.command()
def doctor(
    relay: Annotated[str, Option(metavar="URL", help="The relay to test against.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what kind of NAT this is, whether UDP works, and what path to expect.

    Exits with 1 if the relay cannot be reached at all.
    """
    import json

    import msgspec

    from meshnode.relayfallback.doctor import describe, examine
    from meshnode.relayfallback.url import RelayUrl
    from meshnode.session.driver import run_loop

    with refusing_bad_input():
        findings = run_loop(examine(RelayUrl.parse(relay)))
    fields = msgspec.to_builtins(findings) | {"expected_path": findings.expected_path}
    print(json.dumps(fields) if as_json else describe(findings))
    raise typer.Exit(0 if findings.is_reachable else 1)
