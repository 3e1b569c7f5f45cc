"""The game's verbs, and the tick clock that turns them into items. Every engine builds on this."""

from collections.abc import Callable, Sequence

from meshnode.ticks import items
from meshnode.ticks.inputclock import InputClock
from meshnode.ticks.notices import Clock, GameEvent, Provisional
from meshnode.ticks.outbox import MAX_OUTBOX_ITEMS, Outbox
from meshnode.ticks.records import FRESH, REPEATED
from meshnode.ticks.rules import InputRules
from meshnode.trust.terms import MAX_INPUT_DELAY_TICKS, Settings
from meshnode.units import SECOND_NS


class AutomaticDelay:
    """Sends a distant player's inputs early enough to arrive with everyone else's."""

    def __init__(self, tick_rate: int) -> None:
        self._rate = tick_rate
        self._for_distance = 0
        self._for_misses = 0
        self._seen = self._missed = self._bad_seconds = 0

    @property
    def ticks(self) -> int:
        return min(self._for_distance + self._for_misses, MAX_INPUT_DELAY_TICKS)

    def measure(self, own_rtt_ms: int, typical_rtt_ms: int) -> None:
        self._for_distance = round(max(0, own_rtt_ms - typical_rtt_ms) * self._rate / 2000)

    def observe(self, *, missed: bool) -> None:
        """Note a final tick. One hiccup changes nothing; misses second after second add delay."""
        self._seen += 1
        self._missed += missed
        if self._seen < self._rate:
            return
        self._bad_seconds = self._bad_seconds + 1 if 20 * self._missed > self._seen else 0
        if self._bad_seconds > 1:
            self._for_misses = min(self._for_misses + max(1, self._rate // 30), self._rate // 4)
        elif not self._missed:
            self._for_misses = max(0, self._for_misses - 1)
        self._seen = self._missed = 0


class Player:
    def __init__(self, settings: Settings, rules: InputRules, *, spectate: bool = False) -> None:
        self.events: list[GameEvent] = []
        self.outbox = Outbox(settings.window_kib * 1024)
        self.input_clock = InputClock(rules, settings.tick_rate)
        self.automatic_delay = AutomaticDelay(settings.tick_rate)
        self.spectate = spectate
        self.leaving = self.is_in_step = False
        self.wants_to_send = False  # the outbox holds something that should not wait for a lift
        self._tick_rate = settings.tick_rate
        self._fixed_delay = None if settings.input_delay == "auto" else settings.input_delay
        self._announced_due_ns: int | None = None

    @property
    def has_room(self) -> bool:
        return self.outbox.has_room

    @property
    def has_said_all(self) -> bool:
        return self.outbox.is_empty and self.input_clock.is_idle

    @property
    def input_delay(self) -> int:
        return self.automatic_delay.ticks if self._fixed_delay is None else self._fixed_delay

    def input(self, payload: bytes, tick: int | None = None) -> None:
        self._require_seat()
        self.input_clock.give(payload, tick)

    def send(self, messages: Sequence[bytes]) -> int:
        self._require_seat()
        taken = self.outbox.send(messages)
        self.wants_to_send |= taken > 0
        return taken

    def draw(self, id: str) -> None:
        self._say(items.DrawRequest(_label("a draw's id", id)))

    def set_input_delay(self, ticks: int | None) -> None:
        if ticks is not None and not 0 <= ticks <= MAX_INPUT_DELAY_TICKS:
            raise ValueError(f"the input delay must be 0 to {MAX_INPUT_DELAY_TICKS} ticks, not {ticks}")
        self._fixed_delay = ticks

    def checksum(self, tick: int, value: str) -> None:
        if not 0 <= tick <= 2**53:
            raise ValueError(f"there is no tick {tick}")
        item = items.Checksum(tick, _label("a checksum", value))
        if not (self.spectate or self.leaving or self.outbox.is_full):
            self.outbox.add(item)  # rides with the next input

    def ready(self) -> None:
        self._say(items.Ready())

    def pause(self) -> None:
        self._say(items.Pause(True))

    def resume(self) -> None:
        self._say(items.Pause(False))

    def leave(self) -> None:
        self.leaving = True

    def send_due_inputs(
        self, seat: int, now_ns: int, due_ns: Callable[[int], int | None], open_tick: int
    ) -> int | None:
        """Put each due input in the outbox. Returns when the next is due, or None if the clock waits.

        `due_ns` gives a tick's due time on the clock of `now_ns`. `open_tick` is the first not yet final.
        """
        clock, delay, first = self.input_clock, self.input_delay, self.input_clock.next_tick
        if clock.next_tick < open_tick:
            clock.skip_to(open_tick)
        # In a stall, run only so far ahead of what is final.
        limit = open_tick + delay + 3 * self._tick_rate // 2
        while (send_ns := due_ns(clock.next_tick) if clock.next_tick <= limit else None) is not None:
            send_ns -= delay * SECOND_NS // self._tick_rate
            if send_ns > now_ns:
                break
            item = self.send_input(clock.emit())
            self.events.append(
                Provisional(item.tick, seat, REPEATED if item.repeated else FRESH, item.payload)
            )
        if send_ns is not None and (send_ns != self._announced_due_ns or clock.next_tick != first):
            self.events.append(Clock(clock.next_tick, send_ns - now_ns, delay))
        self._announced_due_ns = send_ns
        return send_ns

    def send_input(self, item: items.Input) -> items.Input:
        """Send one tick's input, and return it as sent."""
        self.outbox.add(item)
        self.wants_to_send = True
        return item

    def _say(self, item: items.Item) -> None:
        self._require_seat()
        if self.outbox.is_full:
            raise ValueError(f"{MAX_OUTBOX_ITEMS} requests already wait to be ordered, which is the limit")
        self.outbox.add(item)
        self.wants_to_send = True

    def _require_seat(self) -> None:
        if self.spectate:
            raise ValueError("a spectator only watches")
        if self.leaving:
            raise ValueError("this player has left the match")


def _label(what: str, text: str) -> str:
    if len(text) > items.MAX_LABEL_CHARS:
        raise ValueError(f"{what} is longer than the limit of {items.MAX_LABEL_CHARS} characters")
    text.encode()  # a lone surrogate is refused here, not when the batch is encoded
    return text
