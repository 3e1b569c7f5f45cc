"""Where the relay keeps its chains. Commit before sending, so that a link that anyone saw is kept.

A relay that lost such a link would sign its tick again. Waiting for the disk at every commit would prevent
that after a power cut too, but delays every match. So an open log is marked with the machine's boot id, and
one that still bears the mark of an earlier boot takes no more links. With no boot id, every commit waits.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

FORMAT_VERSION = 1
DELETED_AT_ONCE = 2000  # links
BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS matches (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL, charter BLOB NOT NULL, boot TEXT
);
CREATE TABLE IF NOT EXISTS links (
    match INTEGER NOT NULL, position INTEGER NOT NULL,
    is_tick INTEGER NOT NULL, eventful INTEGER NOT NULL, link BLOB NOT NULL,
    PRIMARY KEY (match, position)
);
CREATE INDEX IF NOT EXISTS eventful_links ON links (match, position) WHERE eventful;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_TRIM = f"""
DELETE FROM links WHERE rowid IN (
    SELECT links.rowid FROM links WHERE match = (SELECT id FROM matches WHERE name = ?)
    ORDER BY position DESC LIMIT {DELETED_AT_ONCE}
)
"""
_OUTLINE = """
SELECT position, link FROM links WHERE match = :match AND position IN (
    SELECT position FROM links WHERE match = :match AND eventful
    UNION SELECT max(position) FROM links WHERE match = :match AND is_tick
    UNION SELECT max(position) FROM links WHERE match = :match
) ORDER BY position
"""


class Log(Protocol):
    """One match: its charter and its links, encoded."""

    charter: bytes | None  # None until the match starts

    def claim(self) -> bool:
        """Call before writing. False if the machine went down with the log open: its tail may be lost."""

    def begin(self, charter: bytes) -> None: ...

    def append(self, position: int, link: bytes, is_tick: bool, eventful: bool) -> None:
        """An eventful link changes more than the tip's numbers, so a restart must read it again."""

    def read(self, start: int = 0, end: int = 2**32) -> Iterator[bytes]: ...

    def outline(self) -> Iterable[bytes]:
        """The eventful links, the last tick and the last link, in order."""

    def count_bytes(self) -> int: ...


class ChainStore:
    """Many logs in one SQLite file, so that one write to the disk commits them all."""

    def __init__(self, path: Path | str) -> None:
        self._boot = BOOT_ID_PATH.read_text() if BOOT_ID_PATH.exists() else None
        self._is_writer = False
        self._database = sqlite3.connect(path)
        try:
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise sqlite3.DatabaseError(f"its format {version} is from a later release of meshnode")
            if not version:
                self._database.executescript(_SCHEMA)
            self._database.execute(f"PRAGMA synchronous = {'NORMAL' if self._boot else 'FULL'}")
            self._database.execute("PRAGMA wal_autocheckpoint = 128")  # pages; every match waits for it
        except sqlite3.DatabaseError as error:
            self._database.close()
            raise ValueError(f"{path}: cannot open it as a relay's store: {error}") from None

    def log(self, match: str) -> Log:
        return _StoredLog(self._database, match, self._claim, self._boot)

    def matches(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM matches ORDER BY id")]

    def commit(self) -> None:
        """If this raises, send nothing that the sequencers have made since, and build them anew."""
        self._database.commit()

    def delete(self, match: str) -> bool:
        """Delete a piece of a log, so that running matches do not wait long. True once all of it is gone."""
        database = self._database
        is_gone = database.execute(_TRIM, (match,)).rowcount < DELETED_AT_ONCE
        if is_gone:
            database.execute("DELETE FROM matches WHERE name = ?", (match,))
        database.executescript("PRAGMA incremental_vacuum")  # commits first
        return is_gone

    def close(self) -> None:
        """What was not committed is dropped."""
        with closing(self._database) as database:
            database.rollback()
            if self._is_writer:
                database.execute("UPDATE matches SET boot = NULL WHERE boot = ?", (self._boot,))
                database.commit()

    def _claim(self, match: str) -> bool:
        database, self._is_writer = self._database, True
        row = database.execute("SELECT boot FROM matches WHERE name = ?", (match,)).fetchone()
        if row is None or row[0] is not None or self._boot is None:
            return row is None or row[0] == self._boot
        database.commit()
        database.execute("PRAGMA synchronous = FULL")  # the mark must reach the disk before any link is sent
        database.execute("UPDATE matches SET boot = ? WHERE name = ?", (self._boot, match))
        database.commit()
        database.execute("PRAGMA synchronous = NORMAL")
        return True


class _StoredLog:
    def __init__(
        self, database: sqlite3.Connection, name: str, claim: Callable[[str], bool], boot: str | None
    ) -> None:
        self._database = database
        self._name = name
        self._claim = claim
        self._boot = boot
        row = database.execute("SELECT id, charter FROM matches WHERE name = ?", (name,)).fetchone()
        self._id: int | None = row and row[0]
        self.charter: bytes | None = row and row[1]

    def claim(self) -> bool:
        return self._claim(self._name)

    def begin(self, charter: bytes) -> None:
        self._id = self._database.execute(
            "INSERT INTO matches VALUES (NULL, ?, ?, ?)", (self._name, charter, self._boot)
        ).lastrowid
        self.charter = charter

    def append(self, position: int, link: bytes, is_tick: bool, eventful: bool) -> None:
        self._database.execute(
            "INSERT INTO links VALUES (?, ?, ?, ?, ?)", (self._id, position, is_tick, eventful, link)
        )

    def read(self, start: int = 0, end: int = 2**32) -> Iterator[bytes]:
        query = "SELECT link FROM links WHERE match = ? AND position >= ? AND position < ? ORDER BY position"
        return (link for (link,) in self._database.execute(query, (self._id, start, end)))

    def outline(self) -> Iterator[bytes]:
        return (link for _, link in self._database.execute(_OUTLINE, {"match": self._id}))

    def count_bytes(self) -> int:
        query = "SELECT total(length(link)) FROM links WHERE match = ?"
        return int(self._database.execute(query, (self._id,)).fetchone()[0])
