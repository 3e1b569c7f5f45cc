"""The demo's match: a sidecar process per player, each with its own copy of the game and a bot."""

import asyncio
import random
import threading
from collections import Counter, deque
from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any

from meshnode.game import Game, GameError, Runner, checksum
from meshnode.game.module import describe
from meshnode.game.reader import encode_input
from meshnode.inputs import Schema
from meshnode.inputs.traces import Trace
from meshnode.sidecar.native import read_native
from meshnode.testing.latency import Latencies
from meshnode.testing.processes import Event, SidecarProcess, sidecars
from meshnode.ticks.notices import Clock, Ended, GameEvent, Problem, Started
from meshnode.ticks.records import FRESH, MISSING
from meshnode.ticks.stream import Tick

STUCK_AFTER_S = 60.0


class DemoFailed(Exception):
    """The match did not reach its end, through no fault in the arguments."""


class Seat:
    """What one node has told its game."""

    def __init__(self, index: int, process: SidecarProcess) -> None:
        self.index = index
        self.process = process
        self.runner: Runner | None = None
        self.tick = -1
        self.input_delay = 0
        self.latencies = Latencies()
        self.hashes: deque[bytes] = deque(maxlen=1024)  # of the newest ticks
        self.due_ns: dict[int, int] = {}  # when its input for a tick was to be sent
        self.next_traced_tick = 0
        self.rng = random.Random()

    def hash_at(self, tick: int) -> bytes | None:
        age = self.tick - tick
        return self.hashes[-1 - age] if 0 <= age < len(self.hashes) else None


class Demo:
    def __init__(
        self,
        players: int,
        ticks: int,
        tick_rate: int,
        schema: Schema | None,
        game: Game | None,
        trace: Trace | None,
    ) -> None:
        self.players, self.ticks, self.tick_rate = players, ticks, tick_rate
        self.schema, self.game, self.trace = schema, game, trace
        self.seats: list[Seat] = []
        self.newest: Tick | None = None  # at the first seat
        self.lock = threading.Lock()  # a view reads all this from another thread
        self._statuses = Counter[int]()
        self._failure: Exception | None = None

    @property
    def is_complete(self) -> bool:
        return bool(self.seats) and all(seat.tick == self.ticks - 1 for seat in self.seats)

    @property
    def agreed(self) -> bool:
        """The last hash covers every tick before it. States differ only if the game is not deterministic."""
        if not self.is_complete:
            return False
        return (
            len({(seat.hashes[-1], seat.runner and checksum(seat.runner.state)) for seat in self.seats}) == 1
        )

    @property
    def share_on_time(self) -> float:
        """Of all inputs, those that were in the tick that they named."""
        landed = self._statuses[FRESH] if self.trace else self._statuses.total() - self._statuses[MISSING]
        return landed / max(1, self._statuses.total())

    def latencies(self) -> Latencies:
        return sum((seat.latencies for seat in self.seats), Latencies())

    def outcome(self) -> dict[str, Any]:
        first = self.seats[0]
        return {
            "agreed": self.agreed,
            "players": self.players,
            "ticks": min(seat.tick for seat in self.seats) + 1,
            "tick_rate": self.tick_rate,
            "latency_ms": self.latencies().summary(),
            "inputs_on_time": round(self.share_on_time, 5),
            "hash": first.hashes[-1].hex(),
            "score": first.runner and first.runner.game.score(first.runner.state),
        }

    async def play(self, options: Sequence[object]) -> None:
        schema = self.schema.json if self.schema else ""
        async with sidecars(
            self.players,
            options=["--native-events", *options],
            start=False,
            tick_rate=self.tick_rate,
            schema=schema,
        ) as processes:
            self.seats = [Seat(index, process) for index, process in enumerate(processes)]
            for seat in self.seats:
                seat.process.on_event = lambda line, seat=seat: self._take(seat, line)  # type: ignore[misc]
                await seat.process.start()
                self._send_trace(seat, 0)
            await self._watch()
            await asyncio.gather(*(process.close() for process in processes))

    async def _watch(self) -> None:
        progress, still_s = -1, 0.0
        while not self.is_complete:
            await asyncio.sleep(0.05)
            if self._failure:
                raise self._failure
            for seat in self.seats:
                if seat.process.exit_status is not None:
                    raise DemoFailed(
                        f"node {seat.index} stopped: {seat.process.log.decode(errors='replace')}"
                    )
            slowest = min(seat.tick for seat in self.seats)
            progress, still_s = slowest, still_s + 0.05 if slowest == progress else 0.0
            if still_s > STUCK_AFTER_S:
                raise DemoFailed(f"no tick became final at every node for {STUCK_AFTER_S:.0f} s")

    def _take(self, seat: Seat, line: Event) -> None:
        now_ns = perf_counter_ns()
        if self._failure or seat.tick == self.ticks - 1:
            return
        try:
            event = read_native(line) if line["event"] == "native" else Problem(line["message"])
            with self.lock:
                self._observe(seat, event, now_ns)
        except (DemoFailed, GameError) as error:
            self._failure = error
        except Exception as error:
            if self.game is None:
                self._failure = error
            else:
                where = f"{self.game.path or self.game.name}: tick {seat.tick + 1}"
                self._failure = GameError(f"{where}: {describe(error, self.game.path)}")

    def _observe(self, seat: Seat, event: GameEvent, now_ns: int) -> None:
        if isinstance(event, Started) and self.game:
            seat.runner = Runner(self.game, event.charter.genesis.terms)
        if seat.runner:
            seat.runner.feed(event)
        if isinstance(event, Clock):
            seat.due_ns[event.next_tick], seat.input_delay = now_ns + event.due_in_ns, event.input_delay
            self._send_trace(seat, event.next_tick)
            if seat.runner and not self.trace:
                given = seat.runner.game.bot(seat.runner.state, seat.index, seat.rng)
                payload = encode_input(
                    self.schema,
                    given.get("controls"),
                    given.get("commands"),
                    given.get("payload"),
                    given.get("local", 0),
                )
                seat.process.send("input", payload=payload)
        elif isinstance(event, Tick):
            seat.tick = event.number
            seat.hashes.append(event.hash)
            if event.number in seat.due_ns:
                seat.latencies.add(now_ns - seat.due_ns.pop(event.number))
            if seat.index == 0:
                self.newest = event
                self._statuses.update(event.record.statuses)
        elif isinstance(event, Ended):
            raise DemoFailed(f"the match ended early at node {seat.index}: {event.reason}")

    def _send_trace(self, seat: Seat, next_tick: int) -> None:
        """Stay a second ahead. A trace that is too short or has too few players is used again."""
        while self.trace and seat.next_traced_tick < min(next_tick + self.tick_rate, self.ticks):
            inputs = self.trace.inputs[seat.index % self.trace.players]
            seat.process.send(
                "input", tick=seat.next_traced_tick, **inputs[seat.next_traced_tick % len(inputs)]
            )
            seat.next_traced_tick += 1
