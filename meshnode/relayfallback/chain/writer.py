"""The relay's end of one chain: it signs links onto the log, and finds its place again after a restart."""

from collections.abc import Sequence
from typing import NamedTuple

from meshnode.relayfallback.chain.collector import Collector
from meshnode.relayfallback.chain.intake import Intake
from meshnode.relayfallback.chain.links import (
    Extras,
    decode_extras,
    decode_link,
    encode,
    read_note,
    sign_link,
)
from meshnode.relayfallback.chain.store import Log
from meshnode.relayfallback.chain.verifier import Tip
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Genesis


class Changes(NamedTuple):
    joined: tuple[int, ...] = ()
    leavers: tuple[int, ...] = ()  # unlike the dropped, they sign one more checkpoint
    dropped: tuple[int, ...] = ()
    seated: tuple[bytes, ...] = ()
    end: str | None = None


NO_CHANGES = Changes()


class Writer:
    def __init__(self, genesis: Genesis, relay: Identity, log: Log) -> None:
        self.tip = Tip(genesis)
        self.intake = Intake(genesis.terms.settings, self.tip)
        self.collector = Collector(genesis, relay)
        self.stored_bytes = log.count_bytes()
        self._relay = relay
        self._log = log
        self._has_news = True  # since the last request for a checkpoint
        for encoded in log.outline():
            self._recall(encoded)
        self.intake.state.next_tick = self.tip.ticks

    def wants_checkpoint(self, now_ns: int) -> bool:
        return self.collector.is_due(now_ns, self._has_news)

    def write(self, now_ns: int, inputs: Sequence[bytes] | None, changes: Changes) -> bytes:
        """Add a tick, or with no inputs an interlude."""
        joined, leavers, dropped, seated, end = changes
        left = tuple(sorted(leavers + dropped))
        tip, intake, collector = self.tip, self.intake, self.collector
        notes, batches = intake.take_notes()
        time_ns = max(now_ns, (notes[-1].time_ns if notes else tip.time_ns) + 1)
        due_ns = intake.schedule.due_ns(tip.ticks + (inputs is not None))
        checkpoint = collector.take()
        extras = Extras(tip.position, time_ns, due_ns, notes, seated, joined, left, checkpoint, None, end)
        self._has_news |= inputs is not None or bool(notes)
        if end is None and (joined or left or checkpoint or self.wants_checkpoint(now_ns)):
            roster = tip.members(tip.roster_after(extras))
            if joined or left or not checkpoint or roster != collector.history.roster:
                extras.ask = collector.ask(roster, tip.members(leavers), tip.position, now_ns)
                self._has_news = False

        number = tip.position if inputs is None else tip.ticks
        link = sign_link(self._relay, tip.session, number, inputs, extras, tip.signature)
        encoded = encode(link)
        closes_epoch = checkpoint is not None and checkpoint.statement.closing is not None
        self._log.append(
            tip.position, encoded, inputs is not None, bool(notes or seated or joined or left or closes_epoch)
        )
        self.stored_bytes += len(encoded)
        tip.advance(link, extras, batches)
        if joined or left:
            intake.seat(joined)
        return encoded

    def _recall(self, encoded: bytes) -> None:
        link = decode_link(encoded)
        extras = decode_extras(link.extras)
        batches = [batch for note in extras.notes if (batch := read_note(note))]
        for note, batch in zip(extras.notes, batches, strict=True):
            self.intake.obey(note.seat, batch)
        self.tip.advance(link, extras, batches)
        self.intake.seat(extras.joined, awaited=True)
        if extras.checkpoint is not None:
            self.collector.history.follow(extras.checkpoint.statement)
