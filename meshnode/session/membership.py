"""Who is in the next epoch, and when this one ends. Reads only the ordered stream."""

from collections import Counter

from meshnode.dag.event import proves_fork
from meshnode.ticks import items
from meshnode.ticks.state import LedgerState
from meshnode.trust.identity import recover, tagged_hash
from meshnode.trust.terms import MAX_PLAYERS, Member, Roster, Terms, max_faulty, supermajority

MIN_EPOCH_NS = 2_000_000_000  # for joins and the size limit, or churn would starve a distant player
MAX_EPOCH_BYTES = 16 << 20
MAX_SIGNED_ITEMS = 512  # checked for one member in an epoch; more tickets and proofs than an honest one has


def ticket_digest(session: bytes, epoch: int, event_key: bytes) -> bytes:
    return tagged_hash("ticket", session, epoch.to_bytes(8, "little"), event_key)


class Membership:
    def __init__(self, terms: Terms, session: bytes, epoch: int, roster: Roster, state: LedgerState) -> None:
        self._terms = terms
        self._session = session
        self._epoch = epoch
        self._roster = {member.seat: member for member in roster}
        self._state = state
        self._seats = {player.identity: seat for seat, player in state.seats.items()}
        self._seats.update({identity: seat for seat, identity in enumerate(terms.seats)})
        self._leaving: set[int] = set()
        self._joining: dict[int, Member] = {}
        self._accusers: dict[int, set[int]] = {}
        self._sponsored: dict[int, set[bytes]] = {}  # seat -> the strangers that it vouches for
        self._checked = Counter[int]()
        self._earliest_end_ns = state.time_ns + MIN_EPOCH_NS
        self._room_events = terms.settings.epoch_events * len(roster)
        self._room_bytes = MAX_EPOCH_BYTES

    def needs_rounds_at_ns(self) -> int | None:
        return self._earliest_end_ns if self._joining else None

    def apply(self, seat: int, item: items.RosterItem) -> None:
        match item:
            case items.Leave():
                self._leaving.add(seat)
            case items.Accuse(self._epoch, accused) if accused in self._roster:
                accusers = self._accusers.setdefault(accused, set())
                accusers.add(seat)
                if len(accusers) >= supermajority(len(self._roster)):
                    self._leaving.add(accused)
            case items.ForkProof(forker, first, second) if forker in self._state.seats:
                player = self._state.seats[forker]
                if (
                    not player.banned
                    and self._may_check(seat)
                    and proves_fork(player.event_key, first, second)
                ):
                    player.banned = True
                    self._leaving.add(forker)
            case items.Join(self._epoch, identity, event_key, signature) if self._may_check(seat):
                if recover(ticket_digest(self._session, self._epoch, event_key), signature) == identity:
                    self._admit(seat, identity, event_key)

    def end_round(self, events: int, payload_bytes: int) -> Roster | None:
        """The next epoch's roster, if this round ends the epoch."""
        self._room_events -= events
        self._room_bytes -= payload_bytes
        is_ripe = self._joining or self._room_events <= 0 or self._room_bytes <= 0
        if not self._leaving and not (is_ripe and self._state.time_ns >= self._earliest_end_ns):
            return None
        staying = {seat: member for seat, member in self._roster.items() if seat not in self._leaving}
        if staying:  # someone must be there to show the joiners in
            banned = {seat for seat, player in self._state.seats.items() if player.banned}
            staying |= {seat: member for seat, member in self._joining.items() if seat not in banned}
        return tuple(staying[seat] for seat in sorted(staying))

    def _may_check(self, seat: int) -> bool:
        self._checked[seat] += 1
        return self._checked[seat] <= MAX_SIGNED_ITEMS

    def _admit(self, sponsor: int, identity: bytes, event_key: bytes) -> None:
        if identity not in self._seats:
            # A stranger needs an honest sponsor, or one cheater could fill the seats with its own keys.
            vouched = self._sponsored.setdefault(sponsor, set())
            if len(vouched) < MAX_PLAYERS:
                vouched.add(identity)
            sponsors = sum(identity in each for each in self._sponsored.values())
            if sponsors <= max_faulty(len(self._roster)) or len(self._seats) >= self._terms.max_seats:
                return
            self._seats[identity] = max(self._seats.values()) + 1
        joiner = Member(self._seats[identity], identity, event_key)
        is_banned = joiner.seat in self._state.seats and self._state.seats[joiner.seat].banned
        if not is_banned and self._roster.get(joiner.seat) != joiner:
            self._joining[joiner.seat] = joiner
