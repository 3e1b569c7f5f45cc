"""Recording a match as it is played.

The file grows by some records and a checkpoint about twice a second, so a crash loses next to nothing. A
thread does all the writing: a node never waits for its disk. At a clean end the file is signed, and
only then packed, so a failure to pack costs nothing but size.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

import msgspec

from meshnode.replay import ReplayError
from meshnode.replay.blocks import BLOCK_WEIGHT_BYTES, pack_blocks, pack_rows, weight_bytes
from meshnode.replay.container import MAX_LABEL_CHARS, End, Header, Writer
from meshnode.replay.recording import Recording
from meshnode.replay.scores import encode_claim
from meshnode.ticks.notices import Checkpointed, Ended, GameEvent, Problem, Snapshot, Started
from meshnode.ticks.records import Record
from meshnode.ticks.stream import Draw, Messages, RosterChange, Tick
from meshnode.trust.checkpoint import Checkpoint
from meshnode.trust.identity import Identity
from meshnode.trust.terms import MAX_PLAYERS, Count

MAX_BACKLOG_BYTES = 256 << 20

_FINALS = frozenset({Tick, Messages, Draw, RosterChange})


class Recorder:
    """Give `take` every event of an engine, and call `close` at the end, whatever the end is."""

    def __init__(self, path: str | PathLike[str], identity: Identity) -> None:
        self.path = Path(path).absolute()
        self.names: dict[bytes, str] = {}  # by identity key
        self._identity = identity
        self._claim = b""
        self._claim_tick: int | None = None
        try:
            self._file: BinaryIO = self.path.open("xb")
        except FileExistsError:
            raise ReplayError(f"{path} exists, and a recording never replaces a file") from None
        except OSError as error:
            raise ReplayError(f"{path}: cannot record here: {error.strerror}") from None
        self._thread: Thread | None = None
        self._writer: Writer | None = None
        self._jobs = SimpleQueue[tuple[list[Record], Checkpoint | None, int] | None]()
        self._records: list[Record] = []
        # Running totals, each with one thread that writes it.
        self._taken_bytes = self._queued_bytes = self._written_bytes = 0
        self._failure: str | None = None
        self._is_stopped = False
        self._ended: Ended | None = None

    @property
    def claim(self) -> Any:
        """The score that the game claims: any JSON value. Setting one that is too long is a ValueError."""
        return msgspec.json.decode(self._claim) if self._claim else None

    @claim.setter
    def claim(self, score: Any) -> None:
        self._claim = encode_claim(score)

    @property
    def claim_tick(self) -> int | None:
        """The tick after which the game had that score. None is the last."""
        return self._claim_tick

    @claim_tick.setter
    def claim_tick(self, tick: int | None) -> None:
        self._claim_tick = msgspec.convert(tick, Count | None)

    def take(self, events: Iterable[GameEvent]) -> Problem | None:
        """Returns a problem once, if the recording has had to stop. The match can go on."""
        if self._is_stopped:
            return None
        event: Any
        for event in events:
            kind = type(event)
            if kind in _FINALS:
                self._records.append(event.record)
                self._taken_bytes += weight_bytes(event.record)
                if self._taken_bytes - self._queued_bytes >= BLOCK_WEIGHT_BYTES:
                    self._queue(None)
            elif kind is Checkpointed:
                self._queue(event.checkpoint)
            elif kind is Started:
                self._thread = Thread(
                    target=self._write, args=[Header(event.charter, event.mode)], daemon=True
                )
                self._thread.start()
            elif kind is Snapshot:
                self._failure = "this node joined from a snapshot, and lacks the ticks before it"
            elif kind is Ended:
                self._ended = event
        if self._failure is None:
            return None
        self._is_stopped, self._records = True, []
        return Problem(self._describe_failure())

    def _queue(self, checkpoint: Checkpoint | None) -> None:
        if self._queued_bytes - self._written_bytes > MAX_BACKLOG_BYTES:
            self._failure = self._failure or f"the disk is more than {MAX_BACKLOG_BYTES >> 20} MiB behind"
        if self._failure is None:
            self._jobs.put((self._records, checkpoint, self._taken_bytes))
        self._records, self._queued_bytes = [], self._taken_bytes

    def _write(self, header: Header) -> None:
        try:
            self._writer = Writer(self._file, header)
            for records, checkpoint, total_bytes in iter(self._jobs.get, None):
                if records:
                    self._writer.rows(pack_rows(records))
                if checkpoint is not None:
                    self._writer.checkpoint(checkpoint)
                self._written_bytes = total_bytes
        except Exception as error:  # or the file would be signed as whole, with its tail missing
            self._failure = _cause(error)

    def _describe_failure(self) -> str:
        return f"{self.path}: recording stopped: {self._failure}. The file is valid up to there"

    def close(self) -> None:
        """Finish the file. This waits for the disk. Without an `Ended`, the file stays unsigned."""
        if self._file.closed:
            return
        if self._thread is None:
            self._file.close()
            self.path.unlink(missing_ok=True)
            return
        self._jobs.put(None)
        self._thread.join()
        end = None if self._failure else self._end()
        try:
            with self._file:
                if end and self._writer:
                    self._writer.end(end, self._identity)
                    os.fsync(self._file.fileno())
        except OSError as error:
            self._failure = self._failure or _cause(error)
        if self._failure:
            raise ReplayError(self._describe_failure())
        if end:
            try:
                pack(self.path, self._identity)
            except (OSError, ReplayError) as error:
                raise ReplayError(
                    f"{self.path} is signed, but could not be packed: {_cause(error)}"
                ) from None

    def _end(self) -> End | None:
        if self._ended is None:
            return None
        names = {key: _label(name) for key, name in self.names.items() if name}
        names = dict(list(names.items())[-MAX_PLAYERS:])
        reason = _label(self._ended.reason)
        return End(self._identity.public, reason, self._ended.last_tick, names, self._claim, self._claim_tick)


def _label(text: str) -> str:
    return text[:MAX_LABEL_CHARS].encode(errors="replace").decode()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or repr(error)


def pack(path: Path, identity: Identity) -> None:
    """Replace a signed recording by the same in long blocks, with only the checkpoints that are needed."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".packing-")
    try:
        with open(handle, "w+b") as target, path.open("rb") as source:
            _copy_packed(Recording(source), target, identity)
            Recording(target).check()  # it is about to be the only copy
            os.fsync(handle)
        with suppress(OSError):  # not every file system has modes
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _copy_packed(recording: Recording, target: BinaryIO, identity: Identity) -> None:
    if recording.end is None or recording.end.recorder != identity.public:
        raise ReplayError("it is not the file that was recorded")
    writer = Writer(target, msgspec.structs.replace(recording.header, packed=True))

    def records() -> Iterator[Record]:
        for event in recording.walk():
            if not isinstance(event, Checkpoint):
                yield event.record
            elif event.statement.changes_trust:
                writer.checkpoint(event)

    for block in pack_blocks(records(), has_schema=bool(recording.settings.schema)):
        writer.block(block)
    last = recording.last_checkpoint
    if last is not None and not last.statement.changes_trust:
        writer.checkpoint(last)
    writer.end(recording.end, identity)
