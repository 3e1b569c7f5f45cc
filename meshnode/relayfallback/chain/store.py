"""Where the relay keeps its chains. Commit before sending, so that a link that anyone saw is kept.

A relay that lost such a link would sign its tick again. Waiting for the disk at every commit would prevent
that after a power cut too, but delays every match. So an open log is marked with the machine's boot id, and
one that still bears the mark of an earlier boot takes no more links. With no boot id, every commit waits.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

from meshnode.relayfallback.database import opening

FORMAT_VERSION = 1
DELETED_AT_ONCE = 200  # links
PAGE_BYTES = 4096
MAX_WAL_BYTES = 8 << 20
BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
POSITIONS = 2**32  # a link's id is its match's id times this, plus its position: a new link changes one page

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS matches (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL, charter BLOB NOT NULL, boot TEXT
);
CREATE TABLE IF NOT EXISTS links (
    id INTEGER PRIMARY KEY, is_tick INTEGER NOT NULL, eventful INTEGER NOT NULL, link BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS eventful_links ON links (id) WHERE eventful;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_RANGE = "FROM links WHERE id >= :start AND id < :end"
_TRIM = f"DELETE FROM links WHERE id IN (SELECT id {_RANGE} ORDER BY id DESC LIMIT {DELETED_AT_ONCE})"
_OUTLINE = f"""
SELECT link FROM links WHERE id IN (
    SELECT id {_RANGE} AND eventful UNION SELECT max(id) {_RANGE} AND is_tick UNION SELECT max(id) {_RANGE}
) ORDER BY id
"""


class ChainStore:
    """Many logs in one SQLite file, so that one write commits them all. Methods raise sqlite3.Error."""

    def __init__(self, path: Path | str) -> None:
        """Raises ValueError."""
        self.boot = BOOT_ID_PATH.read_text() if BOOT_ID_PATH.exists() else None
        self._path = path
        self._is_writer = self._has_writes = False
        self._wal_bytes = 0  # roughly
        self._copier: Thread | None = None
        with opening(path, FORMAT_VERSION) as self.database:
            if self.database.execute("PRAGMA user_version").fetchone() == (0,):
                self.database.executescript(_SCHEMA)
            self.database.execute(f"PRAGMA synchronous = {'NORMAL' if self.boot else 'FULL'}")
            self.database.execute("PRAGMA wal_autocheckpoint = 0")

    def log(self, match: str) -> "Log":
        return Log(self, match)

    def matches(self) -> list[str]:
        return [name for (name,) in self.database.execute("SELECT name FROM matches ORDER BY id")]

    def write(self, statement: str, values: tuple[object, ...], size: int = 0) -> sqlite3.Cursor:
        self._refuse_if_undone()
        self._wal_bytes += 2 * PAGE_BYTES + size
        cursor, self._has_writes = self.database.execute(statement, values), True
        return cursor

    def commit(self) -> None:
        """If this raises, send nothing that any sequencer has made since the last commit."""
        try:
            self._refuse_if_undone()
            self.database.commit()
        finally:
            self._has_writes = False
        if self._wal_bytes > MAX_WAL_BYTES and self._path != ":memory:":
            self._empty_wal()

    def claim(self, match: str) -> bool:
        """Call before writing a log. False if the machine went down with it open: its tail may be lost."""
        database, self._is_writer = self.database, True
        row = database.execute("SELECT boot FROM matches WHERE name = ?", (match,)).fetchone()
        if row is None or row[0] is not None or self.boot is None:
            return row is None or row[0] == self.boot
        self.commit()
        database.execute("PRAGMA synchronous = FULL")  # the mark must reach the disk before any link is sent
        self.write("UPDATE matches SET boot = ? WHERE name = ?", (self.boot, match))
        self.commit()
        database.execute("PRAGMA synchronous = NORMAL")
        return True

    def delete(self, match: str) -> bool:
        """Commit, and delete a piece of a log, so that no match waits long. True once all of it is gone."""
        self.commit()
        with self.database as database:
            is_gone = database.execute(_TRIM, self.log(match).span()).rowcount < DELETED_AT_ONCE
            if is_gone:
                database.execute("DELETE FROM matches WHERE name = ?", (match,))
        database.executescript("PRAGMA incremental_vacuum")
        self._wal_bytes += MAX_WAL_BYTES // 8
        return is_gone

    def close(self) -> None:
        """What was not committed is dropped."""
        if self._copier:
            self._copier.join()
        with closing(self.database) as database:
            database.rollback()
            if self._is_writer:
                database.execute("UPDATE matches SET boot = NULL WHERE boot = ?", (self.boot,))
                database.commit()

    def _empty_wal(self) -> None:
        """A checkpoint waits for the disk, so a thread copies the bulk, and only what came since is left."""
        if self._copier is None:
            self._copier = Thread(target=self._copy_wal)
            self._copier.start()
        elif not self._copier.is_alive():
            self._copier, self._wal_bytes = None, 0
            self.database.execute("PRAGMA wal_checkpoint")

    def _copy_wal(self) -> None:
        # The last step meets any error again, and raises it.
        with suppress(sqlite3.Error), closing(sqlite3.connect(self._path)) as database:
            database.execute("PRAGMA wal_checkpoint")

    def _refuse_if_undone(self) -> None:
        # On a full disk SQLite may roll back more than the statement that failed: other matches' links too.
        if self._has_writes and not self.database.in_transaction:
            raise sqlite3.OperationalError("an earlier error has undone links that were not yet committed")


class Log:
    """One match: its charter and its links, encoded."""

    def __init__(self, store: ChainStore, name: str) -> None:
        self._store, self._database, self._name = store, store.database, name
        row = self._database.execute("SELECT id, charter FROM matches WHERE name = ?", (name,)).fetchone()
        self._first_id: int = row[0] * POSITIONS if row else 0
        self.charter: bytes | None = row and row[1]  # None until the match starts

    def claim(self) -> bool:
        return self._store.claim(self._name)

    def begin(self, charter: bytes) -> None:
        row = self._name, charter, self._store.boot
        match_id = self._store.write("INSERT INTO matches VALUES (NULL, ?, ?, ?)", row).lastrowid
        assert match_id is not None
        self._first_id, self.charter = match_id * POSITIONS, charter

    def append(self, position: int, link: bytes, is_tick: bool, eventful: bool) -> None:
        """`eventful` marks a link that a restarted relay must read again."""
        row = self._first_id + position, int(is_tick), int(eventful), link
        self._store.write("INSERT INTO links VALUES (?, ?, ?, ?)", row, len(link))

    def span(self, start: int = 0, end: int = POSITIONS) -> dict[str, int]:
        return {"start": self._first_id + start, "end": self._first_id + end}

    def read(self, start: int = 0, end: int = POSITIONS) -> Iterator[bytes]:
        rows = self._database.execute(f"SELECT link {_RANGE} ORDER BY id", self.span(start, end))
        return (link for (link,) in rows)

    def outline(self) -> Iterator[bytes]:
        """The eventful links, the last tick and the last link, in order."""
        return (link for (link,) in self._database.execute(_OUTLINE, self.span()))

    def count_bytes(self) -> int:
        return int(self._database.execute(f"SELECT total(length(link)) {_RANGE}", self.span()).fetchone()[0])
