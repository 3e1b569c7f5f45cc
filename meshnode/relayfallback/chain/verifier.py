"""Checks links in order, trusting nothing but the genesis. Each fault is named."""

from collections import OrderedDict
from collections.abc import Iterable

from meshnode.relayfallback.chain.links import (
    FOLLOWS,
    MALFORMED,
    NO_SIGNATURE,
    Extras,
    Header,
    Link,
    NoteBatch,
    decode_extras,
    input_flags,
    input_signer,
    input_tick,
    is_input,
    note_digest,
    read_note,
)
from meshnode.trust.checkpoint import TrustError
from meshnode.trust.identity import recover
from meshnode.trust.terms import MAX_PLAYERS, Genesis, Member, Roster

REMEMBERED_LINKS = 4096


class ChainError(TrustError):
    """The chain does not check out. The message names the link and the fault."""


class Tip:
    """Where a chain stands: what the relay needs to add a link, and a client to check one."""

    def __init__(self, genesis: Genesis) -> None:
        terms = genesis.terms
        self.session = genesis.session_id
        self.position = 0
        self.ticks = 0
        self.signature = NO_SIGNATURE
        self.time_ns = 0
        self.seats = list(terms.seats)
        self.max_seats = terms.max_seats
        self.roster = tuple(range(terms.founders))
        self.next_items = [0] * MAX_PLAYERS  # by seat
        self.present: list[int] = []  # the seats that had an input in the last tick
        self.end: str | None = None

    def roster_after(self, extras: Extras) -> tuple[int, ...]:
        return tuple(sorted({*self.roster, *extras.joined}.difference(extras.left)))

    def members(self, seats: Iterable[int]) -> Roster:
        return tuple(Member(seat, self.seats[seat], b"") for seat in seats)

    def advance(self, link: Link, extras: Extras, batches: list[NoteBatch]) -> None:
        self.position, self.signature, self.time_ns = extras.position + 1, link.signature, extras.time_ns
        self.end = extras.end
        self.seats += extras.seated
        if extras.joined or extras.left:
            self.roster = self.roster_after(extras)
        for note, batch in zip(extras.notes, batches, strict=True):
            self.next_items[note.seat] = batch.first + len(batch.items)
        if link.inputs is not None:
            self.ticks = link.number + 1
            self.present = [seat for seat, message in zip(self.roster, link.inputs, strict=True) if message]


class Verifier:
    def __init__(self, genesis: Genesis) -> None:
        self.tip = Tip(genesis)
        self.newest: Header | None = None
        self._relay_key = genesis.terms.settings.relay_key
        self._has_ticks = bool(genesis.terms.settings.tick_rate)
        self._signatures: OrderedDict[tuple[bool, int], bytes] = OrderedDict()
        self._checked: dict[int, dict[int, bytes]] = {}  # inputs of open ticks: tick -> seat -> message

    def open(self, link: Link) -> tuple[Header, Extras]:
        """Check that the relay signed a link of this match, wherever it belongs."""
        header, tip = link.header(), self.tip
        if not self._is_signed(header):
            if link.previous == NO_SIGNATURE:
                fault = "was changed, or comes from another match"
            elif link.previous == tip.signature:
                fault = "was changed"
            elif header.is_tick and link.number == tip.ticks:
                fault = "was spliced in from another match"
            else:
                fault = "was changed, or spliced in from another match"
            raise ChainError(f"{header.name} {fault}: the relay's signature does not fit it")
        self._refuse_second_version(header)
        try:
            return header, decode_extras(link.extras)
        except MALFORMED as error:
            raise ChainError(f"{header.name} has malformed extras: {error}") from None

    def accept(self, link: Link, header: Header, extras: Extras) -> list[NoteBatch]:
        """Check an opened link as the next one, move past it, and return its notes' items."""
        tip = self.tip
        self._refuse_second_version(header)
        if link.previous != tip.signature:
            raise ChainError(f"the relay signed two versions of the link before {header.name}")
        expected = tip.ticks if header.is_tick else tip.position
        if link.number != expected or extras.position != tip.position or tip.end is not None:
            raise ChainError(f"the relay signed {header.name} out of turn")
        self._check_roster(header, extras)
        batches = self._check_notes(header.name, extras) if extras.notes else []
        if extras.time_ns <= (extras.notes[-1].time_ns if extras.notes else tip.time_ns):
            raise ChainError(f"time runs backwards in {header.name}")
        if link.inputs is not None:
            self._check_inputs(link.number, link.inputs)
        tip.advance(link, extras, batches)
        self.newest = header
        self._signatures[header.is_tick, header.number] = header.signature
        if len(self._signatures) > REMEMBERED_LINKS:
            self._signatures.popitem(last=False)
        return batches

    def preview(self, message: bytes) -> int | None:
        """The seat of an input for an open tick, if it is that seat's first. It is not checked again."""
        checked = self._checked.setdefault(input_tick(message), {})
        if message in checked.values():
            return None
        key = input_signer(self.tip.session, message)
        seat = self.tip.seats.index(key) if key in self.tip.seats else None
        if seat is None or seat in checked:
            return None
        checked[seat] = message
        return seat

    def trust_own(self, seat: int, message: bytes) -> None:
        self._checked.setdefault(input_tick(message), {})[seat] = message

    def previewed(self, tick: int) -> dict[int, bytes]:
        return self._checked.get(tick, {})

    def _is_signed(self, header: Header) -> bool:
        return recover(header.digest(self.tip.session), header.signature) == self._relay_key

    def _refuse_second_version(self, header: Header) -> None:
        known = self._signatures.get((header.is_tick, header.number), header.signature)
        if known != header.signature and self._is_signed(header):
            raise ChainError(
                f"the relay signed two versions of {header.name}: {known.hex()} and {header.signature.hex()}"
            )

    def _check_roster(self, header: Header, extras: Extras) -> None:
        if not (extras.seated or extras.joined or extras.left):
            return
        tip, seats = self.tip, [*self.tip.seats, *extras.seated]
        if (
            header.is_tick
            or not len(set(seats)) == len(seats) <= tip.max_seats
            or not all(seat < len(seats) for seat in extras.joined)
        ):
            raise ChainError(f"{header.name} changes the roster against the rules")

    def _check_notes(self, name: str, extras: Extras) -> list[NoteBatch]:
        tip, batches = self.tip, []
        next_items, time_ns = list(tip.next_items), tip.time_ns
        for note in extras.notes:
            signer = recover(note_digest(tip.session, note.batch), note.signature)
            batch = read_note(note)
            if note.seat not in tip.roster or signer != tip.seats[note.seat] or batch is None:
                raise ChainError(f"{name} holds a forged note of player {note.seat}")
            if batch.first != next_items[note.seat] or note.time_ns <= time_ns:
                raise ChainError(f"{name} holds a note of player {note.seat} out of order")
            next_items[note.seat] += len(batch.items)
            time_ns = note.time_ns
            batches.append(batch)
            for item in batch.items:
                if isinstance(item, Header):
                    self._refuse_second_version(item)
        return batches

    def _check_inputs(self, tick: int, inputs: tuple[bytes, ...]) -> None:
        tip, checked = self.tip, self._checked.pop(tick, {})
        if not self._has_ticks or not inputs or len(inputs) != len(tip.roster):
            raise ChainError(f"tick {tick} does not list exactly the joined players")
        for seat, message in zip(tip.roster, inputs, strict=True):
            if not message:
                continue
            if message != checked.get(seat):
                if not is_input(message) or input_signer(tip.session, message) != tip.seats[seat]:
                    raise ChainError(f"tick {tick} holds a forged input: player {seat} did not sign it")
                if (named := input_tick(message)) != tick:
                    raise ChainError(
                        f"tick {tick} holds a moved input: player {seat} signed it for tick {named}"
                    )
            if input_flags(message) & FOLLOWS and seat not in tip.present:
                raise ChainError(
                    f"tick {tick} holds an input of player {seat} without the one that it follows"
                )
