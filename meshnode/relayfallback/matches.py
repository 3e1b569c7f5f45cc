"""A relay's part in matches: it orders those on the signed chain, and rules on a mesh's handovers."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec

from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.chain.sequencer import Sequencer
from meshnode.relayfallback.limits import Limits
from meshnode.relayfallback.room import Room
from meshnode.trust.identity import Identity
from meshnode.trust.notary import Notary, Petition
from meshnode.units import NEVER_NS

log = logging.getLogger("meshnode")


@dataclass(slots=True)
class _Chain:
    room: Room
    sequencer: Sequencer


class Matches:
    def __init__(
        self,
        identity: Identity,
        archive: Archive,
        limits: Limits,
        entropy: Callable[[int], bytes],
        send: Callable[[bytes, bytes], None],
        on_end: Callable[[Room, str | None], None],
    ) -> None:
        self.is_busy = False  # whether the process is short of processor time
        self.rulings = 0  # stored since the start
        self._identity, self._archive, self._limits, self._entropy = identity, archive, limits, entropy
        self._send, self._on_end = send, on_end
        self._chains: dict[str, _Chain] = {}  # by room id
        self._due_ns: dict[str, int] = {}  # one core holds few enough that a scan beats any index

    def stored_bytes(self, origin: str | None = None) -> int:
        """Of running matches."""
        chains = self._chains.values()
        return sum(each.sequencer.stored_bytes for each in chains if origin in (None, each.room.origin))

    def room_to_store(self, origin: str) -> int:
        used = self._archive.log_bytes(origin) + self.stored_bytes(origin)
        limits = self._limits
        return min(limits.stored_bytes_per_address - used, limits.stored_bytes - self.stored_bytes())

    def hold_to_storage_limits(self) -> None:
        """End the largest match of an address that stores too much, or of all if the relay does."""
        by_size = sorted(self._chains.values(), key=lambda chain: chain.sequencer.stored_bytes)
        running: Counter[str] = Counter()
        for chain in by_size:
            running[chain.room.origin] += chain.sequencer.stored_bytes
        for origin, chain in {chain.room.origin: chain for chain in by_size}.items():
            if running[origin] + self._archive.log_bytes(origin) > self._limits.stored_bytes_per_address or (
                chain is by_size[-1] and running.total() > self._limits.stored_bytes
            ):
                chain.sequencer.max_stored_bytes = chain.sequencer.stored_bytes - 1

    def open(self, room: Room) -> None:
        """Begin or resume a room's chain, if it has one."""
        if room.terms is not None and room.runs_on == "relay" and room.id not in self._chains:
            chain_log = self._archive.chains.log(room.id)
            most = self._limits.stored_bytes_per_session
            sequencer = Sequencer(
                room.terms, self._identity, chain_log, entropy=self._entropy, max_stored_bytes=most
            )
            self._chains[room.id], self._due_ns[room.id] = _Chain(room, sequencer), 0

    def close(self, room: Room) -> int:
        """Returns the size of its log."""
        if (chain := self._chains.pop(room.id, None)) is None:
            return 0
        del self._due_ns[room.id]
        return chain.sequencer.stored_bytes

    def receive(self, room: Room, peer: bytes, frame: bytes, now_ns: int) -> None:
        if chain := self._chains.get(room.id):
            try:
                may_play = not room.members[peer.hex()].is_spectator
                due_ns = chain.sequencer.receive(peer, frame, now_ns, may_play=may_play)
            except Exception:
                self._fail(chain)
                return
            if due_ns < self._due_ns[room.id]:
                self._due_ns[room.id] = due_ns

    def rule(self, room: Room, peer: bytes, origin: str, frame: bytes, reachable: Collection[bytes]) -> None:
        """Answer a petition. A ruling is on the disk before anyone hears of it."""
        try:
            session = msgspec.msgpack.decode(frame, type=Petition).session
            notary = Notary(self._identity, before := self._archive.rulings(room.code, session))
            answer = notary.answer(peer, frame, reachable)
            if notary.stored != before:
                if not self._archive.save_rulings(room.code, session, notary.stored, origin):
                    return
                self.rulings += 1
        except (ValueError, RecursionError):
            return
        except sqlite3.Error as error:
            log.error("cannot store a handover, so it is not signed: %s", error)
            return
        if answer is not None:
            self._send(peer, answer)

    def poll(self, now_ns: int) -> int:
        due = [self._chains[room_id] for room_id, due_ns in self._due_ns.items() if due_ns <= now_ns]
        polled = [chain for chain in due if self._advance(chain, now_ns)]
        try:
            self._archive.chains.commit()
        except sqlite3.Error:
            for chain in polled:
                self._fail(chain)
        else:
            for chain in polled:
                for peer, frame in chain.sequencer.outgoing:
                    self._send(peer, frame)
                chain.sequencer.outgoing.clear()
                if chain.sequencer.ended:
                    self._on_end(chain.room, None)
        return min(self._due_ns.values(), default=NEVER_NS)

    def _advance(self, chain: _Chain, now_ns: int) -> bool:
        chain.sequencer.is_busy = self.is_busy
        try:
            self._due_ns[chain.room.id] = chain.sequencer.poll(now_ns)
        except Exception:
            self._fail(chain)
            return False
        return True

    def _fail(self, chain: _Chain) -> None:
        """A full disk or a fault ends that match, with nothing unsaved sent, and the others go on."""
        log.exception("match %s has failed", chain.room.id)
        self._on_end(chain.room, "the relay could not go on with this match; its log says why")
