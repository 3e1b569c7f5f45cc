"""The life of a sidecar process: open the channel, get through the lobby, play, and wind up."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from meshnode.session.driver import Driver, run_loop
from meshnode.session.files import SessionFile
from meshnode.session.opening import BarrierReport, Opening
from meshnode.sidecar import rollback
from meshnode.sidecar.core import Sidecar
from meshnode.sidecar.events import Renderer
from meshnode.sidecar.native import NativeRenderer
from meshnode.sidecar.ops import Kick, NoFields, Say, Score
from meshnode.sidecar.options import SidecarOptions
from meshnode.sidecar.stdio import PATIENCE_S, Stdio
from meshnode.ticks.notices import Checkpointed, Ended, GameEvent, Problem, Started
from meshnode.trust.identity import Identity

if TYPE_CHECKING:
    from meshnode.replay.recorder import Recorder

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
GC_THRESHOLDS = 250, 2, 100  # small young collections, and no full one before an epoch ends

log = logging.getLogger("meshnode")


def serve_lobby(
    make_lobby: Callable[[Identity], Opening], options: SidecarOptions, file: SessionFile | None = None
) -> None:
    """Run a sidecar to its end. Raises ValueError or OSError if the match cannot be had."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("meshnode: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    run_loop(_Process(options, file).run(make_lobby))


class _Process:
    def __init__(self, options: SidecarOptions, file: SessionFile | None) -> None:
        self._options = options
        self._identity = options.identity()
        renderer = NativeRenderer if options.native_events else Renderer
        self._sidecar = Sidecar(renderer(raw_inputs=options.raw_inputs))
        self._signalled = asyncio.Event()
        self._has_started = False
        self._names = {**(file.names if file else {})}
        if options.name:
            self._names[self._identity.public] = options.name
        self._recorder = self._open_recorder()
        self._sidecar.observers.append(self._observe)
        if file:
            self._sidecar.observers.append(BarrierReport(file).observe)

    async def run(self, make_lobby: Callable[[Identity], Opening]) -> None:
        sidecar = self._sidecar
        try:
            lobby = make_lobby(self._identity)
            await self._open_channel(lobby)
        except BaseException:
            if self._recorder:
                self._recorder.close()
            raise
        ended = Ended("the node failed", None)
        try:
            ended = await self._play(lobby)
        except (ValueError, OSError) as error:
            ended = Ended(str(error), None)
            raise
        finally:
            await self._finish_recording()
            with suppress(OSError):  # the spool is full, which the error on its way out reports
                sidecar.end(ended)
            await self._close_channel()
        if not (self._has_started or sidecar.leaving.is_set()):
            raise ValueError(ended.reason)

    async def _open_channel(self, lobby: Opening) -> None:
        sidecar, loop = self._sidecar, asyncio.get_running_loop()
        lobby.on_event = self._on_lobby_event
        self._add_op("start", NoFields, lambda _: lobby.start())
        self._add_op("lock", NoFields, lambda _: lobby.lock())
        self._add_op("kick", Kick, lambda op: lobby.kick(op.player))
        self._add_op("say", Say, lambda op: lobby.say(op.data))
        self._add_op("score", Score, self._claim_score)
        rollback.attach(sidecar, restartable=self._options.listen)
        for name in STOP_SIGNALS:
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: self._on_signal(loop))
        if self._options.listen:
            from meshnode.sidecar.listen import open_channel

            sidecar.channel = await open_channel(sidecar, self._options.attach_wait)
        else:
            sidecar.channel = Stdio(sidecar)

    async def _play(self, lobby: Opening) -> Ended:
        matching = asyncio.create_task(lobby.match())
        if not await _finishes_before(matching, self._sidecar.leaving):
            lobby.leave()
            matching.cancel()
            await asyncio.gather(matching, return_exceptions=True)
            return Ended("left", None)
        engine, transport = matching.result()
        driver = Driver(engine, transport, self._sidecar.deliver)
        try:
            self._sidecar.attach(driver, lobby.terms)
            gc.freeze()  # a full collection then skips all that start-up made, and stays short
            gc.set_threshold(*GC_THRESHOLDS)
            return await driver.finished
        finally:
            driver.stop()
            await transport.close()

    async def _close_channel(self) -> None:
        closing = asyncio.create_task(self._sidecar.channel.close())
        await _finishes_before(closing, self._signalled)
        with suppress(TimeoutError):
            await asyncio.wait_for(closing, PATIENCE_S)

    def _on_signal(self, loop: asyncio.AbstractEventLoop) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(self._signalled.set)
            loop.call_soon_threadsafe(self._sidecar.hang_up)

    def _add_op(self, name: str, fields: type[Any], action: Callable[[Any], None]) -> None:
        self._sidecar.ops[name] = lambda given: action(msgspec.convert(given, fields))

    def _on_lobby_event(self, event: dict[str, Any]) -> None:
        if event["event"] == "lobby":
            self._names |= {bytes.fromhex(player["key"]): player["name"] for player in event["players"]}
        self._sidecar.emit(event)

    def _observe(self, events: list[GameEvent]) -> None:
        for event in events:
            if type(event) is Started:
                self._has_started = True
            elif type(event) is Checkpointed and event.checkpoint.statement.closing:
                gc.collect()  # now, with the old graph gone, there is little to look through
        if self._recorder and (problem := self._recorder.take(events)):
            self._sidecar.tell(problem)

    def _open_recorder(self) -> "Recorder | None":
        options = self._options
        if options.record is None:
            if options.upload:
                raise ValueError("--upload needs --record FILE")
            return None
        if options.upload:
            from meshnode.replay.upload import check_url

            check_url(options.upload)
        from meshnode.replay.recorder import Recorder

        return Recorder(options.record, self._identity)

    def _claim_score(self, op: Score) -> None:
        if self._recorder:
            self._recorder.claim, self._recorder.claim_tick = op.value, op.tick

    async def _finish_recording(self) -> None:
        if self._recorder is None:
            return
        self._recorder.names = {key: name for key, name in self._names.items() if name}
        try:
            await asyncio.to_thread(self._recorder.close)
            if self._options.upload and self._has_started:
                from meshnode.replay.upload import upload

                link = await upload(self._options.upload, self._recorder.path)
                log.info("the replay is at %s", link)
                self._sidecar.emit({"event": "uploaded", "url": link})
        except ValueError as error:
            log.error("%s", error)
            self._sidecar.tell(Problem(str(error)))


async def _finishes_before(task: asyncio.Task[Any], event: asyncio.Event) -> bool:
    waiting = asyncio.create_task(event.wait())
    await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    return task.done()
