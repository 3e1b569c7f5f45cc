"""The `meshnode` command.

Each command is the module of its name, which defines `app = typer.Typer()`. Only the module that is asked
for gets imported, so no command pays for another's libraries.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import typer

COMMANDS = (
    "demo",
    "codegen",
    "doctor",
    "host",
    "join",
    "keygen",
    "order",
    "relay",
    "replay",
    "run",
    "synctest",
    "arena",
)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Turn a ValueError or OSError into one sentence on standard error, and exit status 2."""
    try:
        yield
    except (ValueError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        print(f"meshnode: {cause}", file=sys.stderr)
        raise typer.Exit(2) from None


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("meshnode"))
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version."),
) -> None:
    """Multiplayer games with no game server."""


def main() -> None:
    # Plain help and errors: a box would break a long path across lines.
    root = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    asked = [name for name in COMMANDS if [name] == sys.argv[1:2]]
    for name in asked or COMMANDS:
        root.add_typer(import_module(f"{__name__}.{name}").app)
    root(prog_name="meshnode")
