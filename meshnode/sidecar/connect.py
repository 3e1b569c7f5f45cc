"""A node inside an asyncio program, with no sidecar process in between."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from meshnode.game.reader import Reader, drawn_of, encode_input, messages_of
from meshnode.game.tick import Drawn, Message, Tick
from meshnode.inputs import schema_for
from meshnode.net.transport import Transport
from meshnode.session.driver import Driver
from meshnode.session.engine import Engine
from meshnode.session.files import read_session
from meshnode.session.keyfile import load_key
from meshnode.session.opening import BarrierReport, open_file
from meshnode.session.spool import Spool
from meshnode.ticks import stream
from meshnode.ticks.notices import Checkpointed, Ended, GameEvent, Problem, Started
from meshnode.ticks.records import MAX_MESSAGE_BYTES, message_at
from meshnode.trust.terms import Terms

if TYPE_CHECKING:
    from meshnode.replay.recorder import Recorder

MAX_BATCH_BYTES = 4 << 20
MAX_UNREAD_NOTICES = 4096
_SEND_SLICE = 4096  # messages offered to the engine at once

T = TypeVar("T")
FilePath = str | PathLike[str]
log = logging.getLogger("meshnode")


class SessionEnded(ConnectionError):
    """The match is over for this node. The message says why."""


class Batch:
    """Consecutive messages of the ordered queue. They are unpacked only when iterated."""

    def __init__(self, runs: list[stream.Messages]) -> None:
        self._runs = runs

    def __len__(self) -> int:
        return sum(run.count for run in self._runs)

    def __iter__(self) -> Iterator[Message]:
        for run in self._runs:
            yield from messages_of(run)

    def __getitem__(self, place: int) -> Message:
        """One message, with no need to unpack the others."""
        place = range(len(self))[place]
        runs = iter(self._runs)
        while place >= (run := next(runs)).count:
            place -= run.count
        record = run.record
        return Message(
            record.sender, message_at(record.packed, place), run.index + place, run.tick, record.time_ns
        )


class _Feed(Generic[T]):
    """One kind of final event, kept until it is read."""

    def __init__(self) -> None:
        self.spool: Spool[T] = Spool()
        self.grew = asyncio.Event()

    def put(self, item: T, size_bytes: int) -> None:
        self.spool.put(item, size_bytes)
        self.grew.set()


class Session:
    """One player's side of a match. Its iterators end when the match does, and may run side by side."""

    def __init__(
        self,
        engine: Engine,
        transport: Transport,
        terms: Terms,
        report: BarrierReport,
        recorder: "Recorder | None",
    ) -> None:
        self.you: int | None = None  # None for a spectator
        self.players: tuple[bytes, ...] = ()
        self.id = b""
        self.tick_rate = terms.settings.tick_rate
        self.ended: Ended | None = None
        self._engine, self._report, self._recorder = engine, report, recorder
        self._schema = schema_for(terms.settings.schema)
        self._reader = Reader(terms)
        self._messages = _Feed[stream.Messages]()
        self._draws = _Feed[stream.Draw]()
        self._ticks = _Feed[stream.Tick]()
        self._unread: deque[Message] = deque()  # the rest of a run that `messages` has begun
        self._notices: deque[GameEvent] = deque(maxlen=MAX_UNREAD_NOTICES)
        self._noticed, self._has_room = asyncio.Event(), asyncio.Event()
        self._sending = asyncio.Lock()
        self._driver = Driver(engine, transport, self._take)
        self._driver.finished.add_done_callback(self._wake_everyone)

    async def send(self, data: bytes) -> None:
        await self.send_many((data,))

    async def send_many(self, messages: Iterable[bytes]) -> None:
        """Queue messages in order, waiting while the mesh is full. If any is too long, none is sent."""
        bodies = list(messages)
        if set(map(type, bodies)) - {bytes}:  # copy what can change, and refuse what is not bytes
            bodies = [bytes(memoryview(body)) for body in bodies]
        if (longest := max(map(len, bodies), default=0)) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message of {longest} bytes is over the limit of 1 MiB")
        async with self._sending:
            sent = 0
            while sent < len(bodies):
                if self._live().has_room:
                    sent += self._engine.send(bodies[sent : sent + _SEND_SLICE])
                else:
                    await self._wait(self._has_room)

    def input(
        self,
        controls: Mapping[str, Any] | None = None,
        commands: Sequence[Mapping[str, Any]] | None = None,
        *,
        payload: bytes | None = None,
        tick: int | None = None,
        local: int = 0,
    ) -> None:
        self._live().input(encode_input(self._schema, controls, commands, payload, local), tick)

    def draw(self, id: str) -> None:
        self._live().draw(id)

    def input_delay(self, ticks: int | None) -> None:
        self._live().set_input_delay(ticks)

    def checksum(self, tick: int, value: str) -> None:
        self._live().checksum(tick, value)

    def snapshot(self, tick: int, data: bytes) -> None:
        self._live().snapshot(tick, data)

    def ready(self) -> None:
        self._live().ready()

    def pause(self) -> None:
        self._live().pause()

    def resume(self) -> None:
        self._live().resume()

    def claim_score(self, score: Any, tick: int | None = None) -> None:
        """The score to store in the recording, if there is one."""
        if self._recorder:
            self._recorder.claim, self._recorder.claim_tick = score, tick

    async def leave(self) -> Ended:
        """Send what is queued, then leave. What became final by then can still be read."""
        if not self._driver.finished.done():
            self._live().leave()
        return await asyncio.shield(self._driver.finished)

    async def batches(self) -> AsyncIterator[Batch]:
        """Every final message, in batches of whatever has come since the last one."""
        feed = self._messages
        while await self._has_more(feed):
            runs, size_bytes = [], 0
            while feed.spool and size_bytes < MAX_BATCH_BYTES:
                runs.append(feed.spool.take())
                size_bytes += len(runs[-1].record.packed)
            yield Batch(runs)

    async def messages(self) -> AsyncIterator[Message]:
        while self._unread or await self._has_more(self._messages):
            if not self._unread:
                self._unread += messages_of(self._messages.spool.take())
            yield self._unread.popleft()

    async def draws(self) -> AsyncIterator[Drawn]:
        while await self._has_more(self._draws):
            yield drawn_of(self._draws.spool.take())

    async def ticks(self) -> AsyncIterator[Tick]:
        """Every final tick. Messages and draws come by their own iterators, and name their tick."""
        while await self._has_more(self._ticks):
            if facts := self._reader.read(self._ticks.spool.take()):
                yield Tick(facts)

    async def notices(self) -> AsyncIterator[GameEvent]:
        """What is not final: the clock, provisional inputs, status and so on. Old ones are dropped."""
        while self._notices or not self._has_finished():
            if self._notices:
                yield self._notices.popleft()
            else:
                await self._wait(self._noticed)

    def _take(self, events: list[GameEvent]) -> None:
        self._report.observe(events)
        if self._recorder and (problem := self._recorder.take(events)):
            self._note(problem)
        for event in events:
            if isinstance(event, stream.Messages):
                self._messages.put(event, len(event.record.packed))
            elif isinstance(event, stream.Tick):
                self._ticks.put(event, sum(map(len, event.record.payloads)) + 64 * len(event.players))
            elif isinstance(event, stream.Draw):
                self._draws.put(event, len(event.record.id))
            elif not isinstance(event, Checkpointed):
                self._note(event)
        if self._engine.has_room:
            self._has_room.set()

    def _note(self, event: GameEvent) -> None:
        if isinstance(event, Started):
            self.you, self.players, self.id = event.you, event.players, event.charter.genesis.session_id
        elif isinstance(event, Ended):
            self.ended = event
        elif isinstance(event, Problem):
            log.warning("%s", event.message)
        self._notices.append(event)
        self._noticed.set()

    def _live(self) -> Engine:
        """The engine, for a verb. The driver takes a turn once the verb is done."""
        if self._has_finished():
            raise SessionEnded(self._driver.finished.result().reason)
        self._driver.wake()
        return self._engine

    def _has_finished(self) -> bool:
        """Raises what stopped the driver, if it did not come to an end."""
        return self._driver.finished.done() and self._driver.finished.result() is not None

    async def _has_more(self, feed: _Feed[Any]) -> bool:
        while not feed.spool and not self._has_finished():
            await self._wait(feed.grew)
        return bool(feed.spool)

    async def _wait_for_start(self) -> None:
        while not self.id:
            if self._has_finished():
                raise SessionEnded(self._driver.finished.result().reason)
            await self._wait(self._noticed)

    @staticmethod
    async def _wait(event: asyncio.Event) -> None:
        event.clear()
        await event.wait()

    def _wake_everyone(self, _: object) -> None:
        for event in (self._messages.grew, self._draws.grew, self._ticks.grew, self._noticed, self._has_room):
            event.set()


@asynccontextmanager
async def connect(
    session: FilePath,
    key: FilePath,
    *,
    name: str = "",
    build: str = "",
    record: FilePath | None = None,
    quic: str | None = None,
) -> AsyncIterator[Session]:
    """Take part in the match of a session file. Returns once it has started, and leaves it at the end."""
    file, identity = read_session(Path(session), build=build), load_key(Path(key))
    async with AsyncExitStack() as cleanup:
        recorder = None
        if record is not None:
            from meshnode.replay.recorder import Recorder

            recorder = Recorder(record, identity)
            names = file.names | {identity.public: name or file.names.get(identity.public, "")}
            recorder.names = {key: name for key, name in names.items() if name}
            cleanup.push_async_callback(asyncio.to_thread, recorder.close)
        opening = open_file(file, identity, from_snapshot=record is None, name=name, quic=quic)
        engine, transport = await opening.match()
        cleanup.push_async_callback(transport.close)
        joined = Session(engine, transport, opening.terms, BarrierReport(file), recorder)
        cleanup.callback(joined._driver.stop)
        cleanup.push_async_callback(joined.leave)
        await joined._wait_for_start()
        yield joined
