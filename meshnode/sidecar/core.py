"""Between a game's lines and its node.

Lines are checked as they come. Ops for the match then wait in one queue, in order, until there is an
engine and it has room; while that queue is long the channel is not read, which makes the game wait.
Only inputs go ahead of the queue, since they are due by the clock.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from meshnode.game.reader import encode_input
from meshnode.inputs import Schema, schema_for
from meshnode.inputs.errors import unknown
from meshnode.session.driver import Driver
from meshnode.session.engine import Engine
from meshnode.sidecar.channel import Channel
from meshnode.sidecar.events import Renderer
from meshnode.sidecar.ops import MATCH_OPS, Input, Leave, Op, Send, parse_line
from meshnode.ticks.notices import Clock, Ended, GameEvent, Provisional
from meshnode.trust.terms import Terms

MAX_LINE_BYTES = 8 << 20
MAX_QUEUED_BYTES = 1 << 18
MAX_QUEUED_IN_LOBBY_BYTES = 16 << 20  # more, so that the host's `start` is not stuck behind them
MAX_ERROR_CHARS = 500
PATIENCE_S = 3.0  # with a queue that does not move, once the game has gone
_OP_OVERHEAD_BYTES = 128
_TOO_LONG = f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB"

_encode_lines = msgspec.json.Encoder().encode_lines


class Sidecar:
    channel: Channel

    def __init__(self, renderer: Renderer) -> None:
        self.renderer = renderer
        # Further ops. A handler gets the line's other fields, and raises ValueError to refuse.
        self.ops: dict[str, Callable[[dict[str, Any]], None]] = {}
        self.observers: list[Callable[[list[GameEvent]], None]] = []
        self.input_observers: list[Callable[[bytes, int | None], None]] = []  # payload, tick
        self.leaving = asyncio.Event()  # the game has asked to leave, or has gone
        self._driver: Driver | None = None
        self._schema: Schema | None = None
        self._partial = bytearray()
        self._is_skipping_line = False
        self._line_number = 0
        self._queue: deque[tuple[Op, int, int]] = deque()  # with its line's number and size
        self._queued_bytes = 0
        self._is_over = False

    @property
    def engine(self) -> Engine | None:
        return self._driver.engine if self._driver else None

    def attach(self, driver: Driver, terms: Terms) -> None:
        self._driver, self._schema = driver, schema_for(terms.settings.schema)
        self._queue = deque(sorted(self._queue, key=lambda waiting: not isinstance(waiting[0], Input)))
        self._work_queue()

    def emit(self, event: object) -> None:
        self._write((event,))

    def tell(self, notice: GameEvent) -> None:
        self._write(self.renderer.objects([notice]))

    def end(self, ended: Ended) -> None:
        self._is_over = True
        self.tell(ended)

    def refuse(self, message: str, line_number: int) -> None:
        self.emit({"event": "error", "message": message[:MAX_ERROR_CHARS], "line": line_number})

    def feed(self, data: bytes) -> None:
        if self._is_over:
            return
        *lines, rest = data.split(b"\n")
        if lines and (self._partial or self._is_skipping_line):
            lines[0] = b"" if self._is_skipping_line else bytes(self._partial) + lines[0]
            self._partial.clear()
            self._is_skipping_line = False
        for line in lines:
            self._line_number += 1
            try:
                self._take_line(line)
            except (ValueError, RecursionError) as error:
                self.refuse(str(error), self._line_number)
        if rest and not self._is_skipping_line:
            self._partial += rest
            if len(self._partial) > MAX_LINE_BYTES:
                self.refuse(_TOO_LONG, self._line_number + 1)
                self._partial.clear()
                self._is_skipping_line = True
        self._work_queue()

    def hang_up(self) -> None:
        if not (self.leaving.is_set() or self._is_over):
            self._enqueue(Leave(), 0)
            self._work_queue()

    def deliver(self, events: list[GameEvent]) -> None:
        """The outcome of a turn. `Ended` waits for `end`, so that a recording is complete by then."""
        if events:
            shown = events
            if type(events[-1]) is Ended:
                shown, self._is_over = events[:-1], True
                self._queue.clear()
            if self.channel.is_behind:
                shown = [event for event in shown if not isinstance(event, Clock | Provisional)]
            self._write(self.renderer.objects(shown))
            for observer in self.observers:
                observer(events)
        if self._queue:
            self._work_queue()

    def _write(self, objects: Iterable[object]) -> None:
        if lines := _encode_lines(objects):
            self.channel.write(lines)

    def _take_line(self, line: bytes) -> None:
        if len(line) > MAX_LINE_BYTES:
            raise ValueError(_TOO_LONG)
        if not line or line.isspace():
            return
        name, fields = parse_line(line)
        try:
            if name in MATCH_OPS:
                self._enqueue(msgspec.convert(fields, MATCH_OPS[name]), len(line))
                return
            if name in self.ops:
                self._work_queue()
                self.ops[name](fields)
                return
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        raise ValueError(unknown("op", name, [*MATCH_OPS, *self.ops]))

    def _enqueue(self, op: Op, size_bytes: int) -> None:
        if isinstance(op, Input) and self._driver:
            self._apply(op, self._driver)
            return
        self._queue.append((op, self._line_number, size_bytes + _OP_OVERHEAD_BYTES))
        self._queued_bytes += size_bytes + _OP_OVERHEAD_BYTES
        if isinstance(op, Leave) and not self.leaving.is_set():
            self.leaving.set()
            self._leave_if_stuck(None)

    def _work_queue(self) -> None:
        queue, driver = self._queue, self._driver
        while driver and queue and (driver.engine.has_room or not isinstance(queue[0][0], Send)):
            op, line_number, size_bytes = queue.popleft()
            self._queued_bytes -= size_bytes
            try:
                self._apply(op, driver)
            except (ValueError, RecursionError) as error:
                self.refuse(str(error), line_number)
        limit_bytes = MAX_QUEUED_BYTES if driver else MAX_QUEUED_IN_LOBBY_BYTES
        self.channel.set_reading(not queue or self._queued_bytes < limit_bytes)

    def _apply(self, op: Op, driver: Driver) -> None:
        if isinstance(op, Input):
            payload = encode_input(self._schema, op.controls, op.commands, op.payload, op.local)
            driver.engine.input(payload, op.tick)
            for observer in self.input_observers:
                observer(payload, op.tick)
        else:
            op.apply(driver.engine)
            driver.wake()  # an input needs no turn: it waits for its tick, and that has a timer

    def _leave_if_stuck(self, head_before: object) -> None:
        """What the game sent before it left still goes out, for as long as the match takes it."""
        if not self._queue:
            return
        if self._queue[0] is not head_before:
            asyncio.get_running_loop().call_later(PATIENCE_S, self._leave_if_stuck, self._queue[0])
        elif self._driver:
            self.refuse("the match is not taking messages, so the node leaves from here", self._queue[0][1])
            self._queue.clear()
            self._queued_bytes = 0
            self._apply(Leave(), self._driver)
