"""When each tick is due, whom it awaits, and when it closes. Reads only the ledger's state."""

from hashlib import sha256
from statistics import median_low

from meshnode.ticks.inputclock import with_carried
from meshnode.ticks.items import Input
from meshnode.ticks.records import FRESH, MISSING, REPEATED, TickRecord
from meshnode.ticks.rules import InputRules
from meshnode.ticks.state import LedgerState, SeatState
from meshnode.ticks.stream import SPAN_KEY_BYTES, carries_span_key
from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import MAX_INPUT_DELAY_TICKS, Settings
from meshnode.units import MS_NS, SECOND_NS

BASE_GRACE_MS = 80
MAX_GRACE_MS = 400
MAX_PATIENCE_MS = 800
START_LEAD_MS = 250  # lets every game hear of the start and give its input for tick 0
STRIKES_TO_IGNORE = 3
MAX_CARRIED = 1024


class Schedule:
    def __init__(self, settings: Settings, rules: InputRules, state: LedgerState) -> None:
        self._rate = settings.tick_rate
        self._ticks_ahead = 2 * self._rate + MAX_INPUT_DELAY_TICKS if self._rate else 0
        self._lapses = settings.late == "lapse"
        self._wait_for_ready = settings.wait_for_ready
        self._rules = rules
        self._state = state
        self.typical_rtt_ms = 0
        self.grace_ns = 0
        self.review_delays()

    def review_delays(self) -> None:
        state = self._state
        self.typical_rtt_ms = median_low([state.seats[seat].rtt_ms for seat in state.roster] or [0])
        self.grace_ns = min(BASE_GRACE_MS + self.typical_rtt_ms, MAX_GRACE_MS) * MS_NS

    def due_ns(self, tick: int) -> int | None:
        """None while the tick clock stands."""
        state = self._state
        if state.origin_ns is None:
            return None
        return state.origin_ns + (tick - state.origin_tick) * SECOND_NS // self._rate

    def deadline_ns(self, tick: int) -> int | None:
        """The consensus time past which `tick` closes without the inputs that it lacks."""
        due_ns = self._patient_due_ns(tick)
        return due_ns + self.grace_ns if due_ns is not None and self._lapses else None

    def starts_soon(self) -> bool:
        """Whether the next round will set the tick clock going."""
        state = self._state
        if not self._rate or state.paused or state.origin_ns is not None:
            return False
        if self._wait_for_ready and not state.next_tick:
            return all(state.seats[seat].ready for seat in state.roster)
        return True

    def accepts(self, tick: int) -> bool:
        return tick < self._state.next_tick + self._ticks_ahead

    def add_input(self, seat: int, item: Input, time_ns: int) -> None:
        state, tick = self._state, item.tick
        player = state.seats[seat]
        if tick <= player.newest_input or not self.accepts(tick):  # the first input for a tick counts
            return
        player.newest_input = tick
        payload = self._rules.clean(item.payload)
        if tick >= state.next_tick:
            status = REPEATED if item.repeated else FRESH
            state.inputs.setdefault(tick, {})[seat] = (status, payload)
        else:
            self._carry(player, payload)
        if player.strikes:
            self._review_strikes(player, tick, time_ns)

    def close_ticks(self) -> list[TickRecord]:
        """Close what can close at the end of a round."""
        state = self._state
        if self.starts_soon():
            self._reset_origin(0 if state.next_tick else START_LEAD_MS)
        if state.origin_ns is None:
            return []
        if state.patient_until_ns is None:
            self._be_patient(state.time_ns)
        closed = []
        while True:
            due_ns = self._patient_due_ns(state.next_tick)
            assert due_ns is not None
            overdue_ns = state.time_ns - due_ns - self.grace_ns
            if not self._is_complete(state.next_tick):
                if overdue_ns > SECOND_NS:  # after a stall, play resumes and does not race to catch up
                    self._reset_origin(0)
                    break
                if overdue_ns <= 0 or not self._lapses:
                    break
            closed.append(self.close_next())
        return closed

    def close_next(self) -> TickRecord:
        """Close the next tick with the inputs that it has."""
        state = self._state
        tick, roster = state.next_tick, state.roster
        state.next_tick += 1
        given = state.inputs.pop(tick, {})
        statuses, payloads, missing = [], [], []
        for seat in roster:
            player = state.seats[seat]
            status, payload = given.get(seat) or (MISSING, b"")
            if status == MISSING:
                missing.append(seat)
                self._strike(player)
            if player.carried:
                payload = with_carried(self._rules, player.carried, payload)
                status = FRESH if status == REPEATED else status
            statuses.append(status)
            payloads.append(payload)
        if len(given) + len(missing) > len(roster):
            for seat in [seat for seat in given if seat not in roster]:  # kept for its return
                self._carry(state.seats[seat], given.pop(seat)[1])
        order = self._fair_order(tick)
        if missing:
            order = (*[seat for seat in order if seat in given], *missing)
        key = (
            tagged_hash("span", state.beacon)[:SPAN_KEY_BYTES] if carries_span_key(tick, self._rate) else b""
        )
        return TickRecord(bytes(statuses), tuple(payloads), order, *announce(state), key)

    def _fair_order(self, tick: int) -> tuple[int, ...]:
        """Who wins a tie in this tick.

        All inputs for one tick are simultaneous, and which became final first is something that a
        cheater can steer. So each block of 2n ticks runs through the n rotations of one shuffle, each
        forwards and backwards: every seat leads, and precedes each rival, exactly its share of ticks.
        """
        state = self._state
        place = tick % (2 * len(state.roster))
        if not place or state.announced != state.roster or not state.turns:
            block = tagged_hash("turns", state.beacon, tick.to_bytes(8, "little"))
            state.turns = tuple(sorted(state.roster, key=lambda seat: sha256(block + bytes([seat])).digest()))
        rotation = state.turns[place // 2 :] + state.turns[: place // 2]
        return rotation[::-1] if place % 2 else rotation

    def _is_complete(self, tick: int) -> bool:
        state = self._state
        given = state.inputs.get(tick)
        if given is None:
            return False
        if len(given) < len(state.roster) or state.announced != state.roster:
            awaited = [seat for seat in state.roster if state.seats[seat].awaited]
            if not awaited or not all(seat in given for seat in awaited):
                return False
        # If a cheater alone is awaited, it still cannot race the ticks ahead of the clock.
        return (self.due_ns(tick - MAX_INPUT_DELAY_TICKS) or 0) <= state.time_ns + SECOND_NS

    def _patient_due_ns(self, tick: int) -> int | None:
        due_ns = self.due_ns(tick)
        return None if due_ns is None else max(due_ns, self._state.patient_until_ns or 0)

    def _reset_origin(self, lead_ms: int) -> None:
        """Ticks that most players have sent their inputs for close at once; the one after is due now."""
        state = self._state
        sent = median_low([state.seats[seat].newest_input for seat in state.roster])
        state.origin_tick = max(state.next_tick, sent + 1)
        state.origin_ns = state.time_ns + (lead_ms + 2 * min(self.typical_rtt_ms, MAX_GRACE_MS)) * MS_NS
        self._be_patient(state.origin_ns)

    def _be_patient(self, from_ns: int) -> None:
        """The farthest player needs time to hear of a new epoch or origin, and to answer."""
        state = self._state
        players = [state.seats[seat] for seat in state.roster]
        farthest_ms = max([player.rtt_ms for player in players if player.awaited], default=0)
        state.patient_until_ns = from_ns + min(2 * farthest_ms, MAX_PATIENCE_MS) * MS_NS

    def _carry(self, player: SeatState, payload: bytes) -> None:
        if (carried := self._rules.carried(payload)) and len(player.carried) < MAX_CARRIED:
            player.carried.append(carried)

    def _strike(self, player: SeatState) -> None:
        if player.awaited:
            player.strikes += 1
            player.awaited = player.strikes < STRIKES_TO_IGNORE

    def _review_strikes(self, player: SeatState, tick: int, time_ns: int) -> None:
        """An input is in time if its tick would have waited for it, even though it did not."""
        deadline_ns = self.deadline_ns(tick)
        if deadline_ns is None or time_ns <= deadline_ns or tick >= self._state.next_tick:
            player.strikes -= 1
            player.awaited = player.awaited or not player.strikes
        elif not player.awaited:
            player.strikes = STRIKES_TO_IGNORE


def announce(state: LedgerState) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Who joined and who left since the game last heard."""
    before, now = state.announced, state.roster
    if before == now:
        return (), ()
    state.announced = now
    return tuple(seat for seat in now if seat not in before), tuple(
        seat for seat in before if seat not in now
    )
