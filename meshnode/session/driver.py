"""Runs an `Engine` on a transport and an asyncio loop.

The transport hands over every frame that is waiting, and then the driver takes one turn: poll, send,
deliver. A burst of packets therefore costs one event and one write to the game, and nothing is
allocated per packet. A single timer covers the engine's next deadline.
"""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from time import perf_counter_ns
from typing import Any, TypeVar

from meshnode.net.transport import Transport
from meshnode.session.engine import Engine
from meshnode.ticks.notices import Ended, GameEvent, LinkStatus, Seated, Started, Status
from meshnode.units import MS_NS

MAX_SLEEP_MS = 60_000
NEAR_NS = 8 * MS_NS  # a timer that is set too early is moved only once it is this near

_ABOUT_LINKS = frozenset({Status, Started, Seated})

T = TypeVar("T")


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on the fastest loop that this platform has."""
    factory: Callable[[], asyncio.AbstractEventLoop] = asyncio.SelectorEventLoop
    if sys.platform != "win32":
        from uvloop import new_event_loop as factory
    with asyncio.Runner(loop_factory=factory) as runner:
        return runner.run(main)


class Driver:
    def __init__(
        self, engine: Engine, transport: Transport, deliver: Callable[[list[GameEvent]], None]
    ) -> None:
        """`deliver` is called after every turn, with the events of that turn if there are any."""
        self.engine = engine
        self.transport = transport
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self.finished: asyncio.Future[Ended] = self._loop.create_future()
        self._keys: dict[int, bytes] = {}  # by seat
        self._timer: asyncio.TimerHandle | None = None
        self._deadline_ns = 0
        self._is_awake = self._has_frames = False
        transport.on_frame = self._receive
        transport.on_drained = self._on_drained
        self.wake()

    def wake(self) -> None:
        """Take a turn soon. Call it after the game's verbs; many calls share one turn."""
        if not self._is_awake:
            self._is_awake = True
            # In two hops, so that the loop reads its sockets and pipes once more in between. What
            # the game has just said would otherwise miss this turn's event, and wait a whole step.
            self._loop.call_soon(self._loop.call_soon, self._try_turn)

    def stop(self) -> None:
        """Take no more turns."""
        self.finished.cancel()
        if self._timer is not None:
            self._timer.cancel()

    def _receive(self, peer: bytes, frame: bytes) -> None:
        if not self.finished.done():
            self._has_frames = True
            self.engine.receive(peer, frame, perf_counter_ns())

    def _on_drained(self) -> None:
        if not self._has_frames or self._is_awake:
            return
        if self.engine.is_in_step or perf_counter_ns() >= self._deadline_ns:
            self.wake()
        else:  # nothing of the game's is about to leave, so its pipe can wait
            self._try_turn()

    def _try_turn(self) -> None:
        self._is_awake = self._has_frames = False
        if self.finished.done():
            return
        try:
            self._turn()
        except Exception as error:  # a callback has no caller, so hand it to whoever awaits the end
            self.finished.set_exception(error)

    def _turn(self) -> None:
        engine, transport = self.engine, self.transport
        now_ns = perf_counter_ns()
        deadline_ns = engine.poll(now_ns)
        if engine.outgoing:
            for peer, frame in engine.outgoing:
                transport.send(peer, frame)
            engine.outgoing.clear()
            transport.flush()
        events = engine.events.copy()
        if events:
            engine.events.clear()
            if not _ABOUT_LINKS.isdisjoint(map(type, events)):
                self._add_paths(events)
        self._deliver(events)
        if events and type(last := events[-1]) is Ended:
            self.finished.set_result(last)
        elif deadline_ns <= now_ns:
            self.wake()
        elif deadline_ns < self._deadline_ns or self._deadline_ns < min(deadline_ns, now_ns + NEAR_NS):
            self._set_timer(deadline_ns)

    def _add_paths(self, events: list[GameEvent]) -> None:
        for index, event in enumerate(events):
            if isinstance(event, Status):
                events[index] = Status(event.mode, event.missing, tuple(map(self._with_path, event.links)))
            elif isinstance(event, Started):
                self._keys = dict(enumerate(event.players))
            elif isinstance(event, Seated):
                self._keys[event.player] = event.key

    def _set_timer(self, deadline_ns: int) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._deadline_ns = deadline_ns
        # Loops count whole milliseconds. Rounding down would spin until the deadline.
        sleep_ms = -((perf_counter_ns() - deadline_ns) // MS_NS)
        self._timer = self._loop.call_later(max(0, min(sleep_ms, MAX_SLEEP_MS)) / 1000, self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._deadline_ns = None, -1
        self.wake()

    def _with_path(self, link: LinkStatus) -> LinkStatus:
        """The engine knows whom it hears. Only the transport knows by which way."""
        path = self.transport.path(self._keys.get(link.player, b""))
        return LinkStatus(link.player, path.name, path.rtt_ms) if path else link
