"""Whom the relay hears, and so who joins, leaves or is dropped, and whether ticks go on."""

from meshnode.relayfallback.chain.audience import Client
from meshnode.relayfallback.chain.frames import LEAVE, PLAY, WATCH
from meshnode.relayfallback.chain.writer import NO_CHANGES, Changes, Writer
from meshnode.trust.terms import Settings, supermajority
from meshnode.units import MS_NS, SECOND_NS

MAX_HOLD_NS = 3 * SECOND_NS  # for the rest to reconnect, once the first player has
LEAVE_WAIT_NS = 3500 * MS_NS  # for enough members to sign a leaver's last checkpoint
MIN_JOIN_LAG_LINKS = 16


class Attendance:
    def __init__(self, settings: Settings, writer: Writer) -> None:
        now_ns = writer.tip.time_ns
        self.is_held = True  # no tick closes: the relay has just started, or was itself cut off
        self.silent: tuple[int, ...] = ()
        self.attended_ns = now_ns  # when a player was last heard
        self._silence_ns = min(SECOND_NS, settings.drop_timeout_ms * MS_NS * 4 // 5)
        self._settings = settings
        self._writer = writer
        self._drop_ns = settings.drop_timeout_ms * MS_NS
        self._deserted_ns = now_ns  # when nobody was last heard; silence counts from then
        self._leaving: dict[int, int] = {}  # seat -> since when
        self._waited = (0, now_ns)  # a tick that has some of its inputs, and since when

    def review(self, clients: dict[bytes, Client], now_ns: int) -> Changes:
        tip = self._writer.tip
        known = {seat: clients[key] for seat, key in enumerate(tip.seats) if key in clients}
        players = {seat: client for seat, client in known.items() if client.wish != WATCH}
        heard = {
            seat: client for seat, client in players.items() if now_ns - client.heard_ns < self._silence_ns
        }
        caught_up = tip.position - max(self._settings.tick_rate, MIN_JOIN_LAG_LINKS)
        joined = tuple(
            seat
            for seat, client in heard.items()
            if seat not in tip.roster and client.wish == PLAY and client.has(caught_up)
        )
        self.silent = tuple(seat for seat in tip.roster if seat not in heard)
        if len(self.silent) == len(tip.roster) and not joined:
            self.is_held, self._deserted_ns = True, now_ns
            return NO_CHANGES
        self.attended_ns = now_ns
        intake = self._writer.intake
        rtts_ms = {seat: heard[seat].rtt_ms for seat in tip.roster if seat in heard}
        for seat, rtt_ms in rtts_ms.items():
            intake.state.seats[seat].rtt_ms = rtt_ms or 0
        intake.schedule.review_delays()
        are_all_here = not self.silent and None not in rtts_ms.values()
        if are_all_here or now_ns - self._deserted_ns > min(self._drop_ns, MAX_HOLD_NS):
            self.is_held = False

        dropped = self._holding_up(now_ns)
        for seat in self.silent:
            if (
                now_ns - max(players[seat].heard_ns if seat in players else 0, self._deserted_ns)
                > self._drop_ns
            ):
                dropped.add(seat)
        self._leaving = {
            seat: self._leaving.get(seat, client.heard_ns)
            for seat, client in heard.items()
            if seat in tip.roster and client.wish == LEAVE
        }
        leavers = tuple(self._leaving) if self._leaving and self._may_leave(heard, now_ns) else ()
        return Changes(joined, leavers, tuple(sorted(dropped.difference(leavers))))

    def _may_leave(self, heard: dict[int, Client], now_ns: int) -> bool:
        """A leaver waits until the checkpoint that ends its replay is likely to be signed."""
        tip, proven = self._writer.tip, self._writer.collector.history.roster
        since_ns = min(self._leaving.values())
        signers = sum(seat in heard and heard[seat].heard_ns >= since_ns for seat in tip.roster)
        can_sign = proven == tip.members(tip.roster) and signers >= supermajority(len(proven))
        return can_sign or now_ns - since_ns > LEAVE_WAIT_NS

    def _holding_up(self, now_ns: int) -> set[int]:
        """In lockstep, the players who have kept a tick waiting for the drop timeout."""
        intake = self._writer.intake
        tick = intake.state.next_tick
        given, due_ns = intake.state.inputs.get(tick), intake.schedule.due_ns(tick)
        is_waiting = self._settings.late == "wait" and due_ns is not None and due_ns < now_ns + SECOND_NS
        if not given or not is_waiting or self._waited[0] != tick:
            self._waited = (tick, now_ns)
        elif now_ns - self._waited[1] > self._drop_ns + SECOND_NS:
            self._waited = (tick, now_ns)
            return (
                set(intake.state.roster).difference(given) if set(given) & set(intake.state.roster) else set()
            )
        return set()
