"""Opens one of the relay's SQLite files."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path


@contextmanager
def opening(path: Path | str, format_version: int) -> Iterator[sqlite3.Connection]:
    """The connection stays open after the block that sets it up, unless that fails. Raises ValueError."""
    try:
        with ExitStack() as on_failure:
            database = on_failure.enter_context(closing(sqlite3.connect(path, timeout=1)))
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > format_version:
                raise sqlite3.DatabaseError(f"its format {version} is from a later release of meshnode")
            yield database
            on_failure.pop_all()
    except sqlite3.DatabaseError as error:
        cause = "another relay is using it" if "locked" in str(error) else error
        raise ValueError(f"{path}: cannot open it: {cause}") from None
