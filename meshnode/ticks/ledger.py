"""The ledger: ordered items in, records of the final stream out.

It reads the ordered stream and nothing local, so every node's ledger goes through the same states.
For each round, call `apply` with each payload in final order, then `end_round`.
"""

from collections import Counter

from meshnode.ticks import items
from meshnode.ticks.notices import Desync, Paused, Problem
from meshnode.ticks.records import DrawRecord, MessagesRecord, Record, RosterRecord, is_packed
from meshnode.ticks.rules import InputRules
from meshnode.ticks.schedule import Schedule, announce
from meshnode.ticks.state import LedgerState, SeatState
from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import Genesis, Roster, Settings, max_faulty, supermajority

MAX_DRAWS = 100_000
MAX_OPEN_DRAWS = 4096
RESERVED_DRAWS = 2000  # a player's first, which pass both limits, so that a cheater cannot use them up
DRAW_WAIT_ROUNDS = 2  # the reveals of the next round may be known when the request is made
CHECKSUM_WINDOW_SECONDS = 5
CLAIMS_KEPT = 4
_DRAW_ID_BYTES = 8


def first_state(genesis: Genesis) -> LedgerState:
    return LedgerState(
        tagged_hash("beacon", genesis.session_id), announced=tuple(range(genesis.terms.founders))
    )


class Ledger:
    def __init__(self, settings: Settings, rules: InputRules, state: LedgerState, roster: Roster) -> None:
        """Open an epoch of `roster` on the state that the last one left."""
        self.state = state
        self.records: list[Record] = []  # the caller empties these three
        self.notices: list[Paused | Desync] = []
        self.problems: list[tuple[int, Problem]] = []  # each for one seat
        self._rate = settings.tick_rate
        starts = range(0, len(state.drawn), _DRAW_ID_BYTES)
        self._drawn = {state.drawn[start : start + _DRAW_ID_BYTES] for start in starts}
        for member in roster:
            player = state.seats.setdefault(member.seat, SeatState(member.identity, member.event_key))
            if player.event_key != member.event_key:
                player.event_key, player.next_item, player.newest_input = member.event_key, 0, -1
            if member.seat not in state.announced and settings.late == "lapse":
                player.awaited, player.strikes = False, 1  # until its first input comes in time
        state.roster = tuple(member.seat for member in roster)
        state.patient_until_ns = None
        state.draws = {id: (sender, DRAW_WAIT_ROUNDS) for id, (sender, _) in state.draws.items()}
        self.schedule = Schedule(settings, rules, state)
        if not self._rate and state.announced != state.roster:
            self._record(RosterRecord(*announce(state)))

    def needs_rounds_at_ns(self) -> int | None:
        """The time from which something waits for more rounds even if nobody sends an item."""
        if self.state.draws or self.schedule.starts_soon():
            return 0
        return self.schedule.deadline_ns(self.state.next_tick)

    def apply(self, seat: int, batch: items.Batch, time_ns: int) -> list[items.RosterItem]:
        """Apply a final batch. Items about the roster are returned: they are the session's business."""
        player = self.state.seats[seat]
        done = player.next_item - batch.first
        if done < 0:  # a gap, which only a dishonest sender leaves
            return []
        passed_on = []
        for item in batch.items[done:]:
            player.next_item += 1
            if type(item) is items.Input:
                self.schedule.add_input(seat, item, time_ns)
            elif type(item) is items.Post:
                if is_packed(item.packed):
                    self._record(MessagesRecord(seat, time_ns, item.packed))
            elif isinstance(item, items.RosterItem):
                passed_on.append(item)
            else:
                self._apply_rare(seat, item)
        return passed_on

    def end_round(self, time_ns: int, beacon: bytes, revealers: int) -> None:
        state = self.state
        state.time_ns, state.beacon = time_ns, beacon
        if state.draws:
            self._settle_draws(revealers > max_faulty(len(state.roster)))
        for record in self.schedule.close_ticks():
            self._record(record)
        while state.checksums and not self._is_recent(oldest := next(iter(state.checksums))):
            self._compare_checksums(oldest)

    def _record(self, record: Record) -> None:
        self.state.position += 1
        self.records.append(record)

    def _apply_rare(self, seat: int, item: items.Item) -> None:
        state = self.state
        match item:
            case items.Checksum(tick, value) if tick < state.next_tick and self._is_recent(tick):
                values = state.checksums.setdefault(tick, {})
                values.setdefault(seat, value)
                if all(member in values for member in state.roster):
                    self._compare_checksums(tick)
            case items.DrawRequest(id):
                self._open_draw(seat, id)
            case items.DelayReport(rtt_ms):
                state.seats[seat].rtt_ms = rtt_ms
                self.schedule.review_delays()
            case items.Ready():
                state.seats[seat].ready = True
            case items.Pause(paused) if paused != state.paused and self._rate:
                state.paused, state.paused_by, state.origin_ns = paused, seat, None
                self.notices.append(Paused(paused, state.next_tick, seat))
            case items.SnapshotClaim(tick, claim) if state.snapshot_tick < tick < state.next_tick:
                player = state.seats[seat]
                player.claims = [*player.claims, claim][-CLAIMS_KEPT:]
                backers = sum(claim in state.seats[member].claims for member in state.roster)
                if backers >= supermajority(len(state.roster)):
                    state.snapshot_tick, state.snapshot = tick, claim

    def _open_draw(self, seat: int, id: str) -> None:
        state, short = self.state, tagged_hash("draw id", id.encode())[:_DRAW_ID_BYTES]
        if short in self._drawn:
            return
        is_full = len(self._drawn) >= MAX_DRAWS or len(state.draws) >= MAX_OPEN_DRAWS
        if is_full and state.seats[seat].draws >= RESERVED_DRAWS:
            limits = f"{MAX_DRAWS} draws in a match and {MAX_OPEN_DRAWS} open at once"
            self.problems.append((seat, Problem(f"draw {id!r} is refused: the limits are {limits}")))
            return
        self._drawn.add(short)
        state.drawn += short
        state.seats[seat].draws += 1
        state.draws[id] = (seat, DRAW_WAIT_ROUNDS)

    def _settle_draws(self, an_honest_member_revealed: bool) -> None:
        state = self.state
        for id, (sender, rounds) in list(state.draws.items()):
            if rounds:
                state.draws[id] = (sender, rounds - 1)
            elif an_honest_member_revealed:
                del state.draws[id]
                self._record(DrawRecord(sender, id, tagged_hash("draw", state.beacon, id.encode())))

    def _is_recent(self, tick: int) -> bool:
        return tick >= self.state.next_tick - CHECKSUM_WINDOW_SECONDS * self._rate

    def _compare_checksums(self, tick: int) -> None:
        """Name those who differ from the majority, or everyone if there is none, once each."""
        state = self.state
        values = state.checksums.pop(tick)
        common, count = Counter(values.values()).most_common(1)[0]
        odd = sorted(seat for seat, value in values.items() if value != common or 2 * count <= len(values))
        if not set(odd) <= set(state.desynced):
            state.desynced = tuple(sorted({*odd, *state.desynced}))
            self.notices.append(Desync(tick, tuple(odd)))
