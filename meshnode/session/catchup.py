"""Catching up: joiners, spectators and stragglers fetch the stream from any peer, and trust none.

Fetched records reach the journal only once a checkpoint vouches for them. A peer that lies, or that
claims to be ahead and delivers nothing, is passed over for the next.
"""

from collections.abc import Callable

from meshnode.buckets import Buckets
from meshnode.gossip.mail import Mail, encode_part
from meshnode.net.transport import MAX_FRAME_BYTES
from meshnode.session.frames import Chunk, Fetch, Segment, Shortcut
from meshnode.session.journal import Journal
from meshnode.ticks.records import decode_record
from meshnode.ticks.state import state_hash
from meshnode.trust.checkpoint import Checkpoint, TrustError
from meshnode.trust.terms import Genesis
from meshnode.units import MS_NS, NEVER_NS

MAX_UNVERIFIED_BYTES = 128 << 20
SERVED_BYTES_PER_SECOND = 32 << 20  # to all askers together, so that they cannot slow the match
FETCHES_PER_SECOND = 200  # from one asker
MAX_ASKERS = 256
WAIT_NS = 400 * MS_NS  # longer than the time between checkpoints
STINT_NS = 1500 * MS_NS
TRUST_NS = 20_000 * MS_NS  # how much longer a peer may send records without a checkpoint


class LeftOut(Exception):
    """A handover went on from a point before what this node's game was given."""

    def __init__(self, handover: Checkpoint) -> None:
        self.ticks = handover.statement.ticks


class Source:
    """Answers `Fetch`, at once if there is something to say, else after the next checkpoint."""

    def __init__(self, journal: Journal, mail: Mail) -> None:
        self._journal = journal
        self._mail = mail
        self._asked: dict[bytes, Fetch] = {}  # oldest first
        self._waiting: dict[bytes, Fetch] = {}  # for the next checkpoint
        self._rates = Buckets(FETCHES_PER_SECOND, FETCHES_PER_SECOND // 4)
        self._budget = Buckets(SERVED_BYTES_PER_SECOND, SERVED_BYTES_PER_SECOND // 8)
        self._latest = journal.latest

    def ask(self, peer: bytes, fetch: Fetch) -> None:
        self._waiting.pop(peer, None)
        if len(self._asked) + len(self._waiting) < MAX_ASKERS or peer in self._asked:
            self._asked[peer] = fetch

    def serve(self, now_ns: int) -> int:
        """Answer in turn, as far as the rates allow. Returns when to go on."""
        if self._latest is not self._journal.latest:
            self._latest, self._asked, self._waiting = self._journal.latest, self._waiting | self._asked, {}
        if not self._asked:
            return NEVER_NS
        for peer in list(self._asked):
            if now_ns >= self._budget.ready_ns(None) and self._rates.take(peer, now_ns):
                fetch = self._asked.pop(peer)
                if not self._answer(peer, fetch, now_ns):
                    self._waiting[peer] = fetch
        ready_ns = min(map(self._rates.ready_ns, self._asked), default=NEVER_NS)
        return max(ready_ns, self._budget.ready_ns(None), now_ns + MS_NS)

    def _answer(self, peer: bytes, fetch: Fetch, now_ns: int) -> bool:
        journal = self._journal
        shortcut = journal.shortcut() if fetch.takes_snapshot else None
        if shortcut is None or len(part := encode_part(shortcut)) > MAX_FRAME_BYTES - 16:
            segments = journal.log.read(fetch.position, fetch.epoch, fetch.lineage)
            checkpoints = [segment.checkpoint for segment in segments if segment.checkpoint]
            opens = journal.opening in checkpoints or (
                fetch.needs_state and fetch.epoch == journal.history.epoch
            )
            is_member = any(member.identity == peer for member in journal.history.roster)
            state = journal.opening_state if opens and is_member else b""
            if not segments and not state:
                return False
            part = encode_part(Chunk(segments, state))
        self._budget.take(None, now_ns, len(part), may_overdraw=True)
        self._mail.send(peer, part)
        return True


class Follower:
    def __init__(
        self,
        genesis: Genesis,
        journal: Journal,
        mail: Mail,
        rtt_ns: Callable[[bytes], int],
        close: Callable[[Checkpoint, bytes], bool],
    ) -> None:
        """`close` is shown each verified closing and who sent it, and says whether to follow it now."""
        self.takes_snapshot = False
        self._genesis = genesis
        self._journal = journal
        self._mail = mail
        self._rtt_ns = rtt_ns
        self._close = close
        self._unverified: list[bytes] = []
        self._unverified_from = 0
        self._unverified_bytes = 0
        self._source: bytes | None = None
        self._retry_ns = self._stint_ends_ns = self._timeouts = 0
        self._turns: dict[bytes, int] = {}
        self._asked_of: Fetch | None = None

    def fetch(self, ahead: list[bytes], level: list[bytes], now_ns: int, *, needs_state: bool) -> None:
        """Keep one request open: with a peer that is `ahead`, or else one that will be."""
        source = self._source
        if source is not None and self._asked_of is not None:
            if now_ns < self._retry_ns and self._asked_of.needs_state == needs_state:
                return
            if source in ahead:
                self._timeouts += 1
                self._pass_over(source)
        elif source is not None and now_ns > self._stint_ends_ns + (TRUST_NS if self._unverified else 0):
            self._pass_over(source)  # taking turns, no peer can keep this node behind by trickling
        sources = ahead or level
        if self._source is None or (self._source not in sources and self._asked_of is not None):
            self._source = min(sources, key=lambda peer: (self._turns.get(peer, 0), self._rtt_ns(peer)))
            self._unverified, self._unverified_bytes = [], 0
            self._stint_ends_ns = now_ns + STINT_NS
        journal, history = self._journal, self._journal.history
        self._forget_delivered()
        position = journal.position + len(self._unverified)
        takes_snapshot = self.takes_snapshot and not position and not history.epoch
        self._asked_of = Fetch(history.epoch, history.lineage, position, takes_snapshot, needs_state)
        # A large answer on a slow link needs longer, so the wait grows while nothing comes.
        self._retry_ns = now_ns + ((WAIT_NS + 2 * self._rtt_ns(self._source)) << min(self._timeouts // 4, 4))
        self._mail.send(self._source, encode_part(self._asked_of))

    def rest(self) -> None:
        self._asked_of = self._source = None

    def take(self, peer: bytes, answer: Chunk | Shortcut) -> bool:
        """True if the journal moved on. Raises LeftOut."""
        journal, asked = self._journal, self._asked_of
        if peer != self._source or asked is None:
            return False
        before = (journal.stream, journal.latest, journal.opening_state)
        held = len(self._unverified)
        try:
            if isinstance(answer, Chunk):
                self._take_chunk(peer, answer)
            elif asked.takes_snapshot and not journal.position:
                journal.take_shortcut(self._genesis, answer)
        except ValueError:
            self._pass_over(peer)
            return False
        moved = before != (journal.stream, journal.latest, journal.opening_state)
        if moved:
            self._timeouts = 0
        if moved or len(self._unverified) > held:
            self._asked_of = None
        return moved

    def take_closing(self, peer: bytes, checkpoint: Checkpoint) -> None:
        """A closing that came with no records. Raises LeftOut."""
        try:
            self._take_checkpoint(peer, checkpoint)
        except ValueError:
            return

    def _take_chunk(self, peer: bytes, chunk: Chunk) -> None:
        journal = self._journal
        for segment in chunk.segments:
            self._hold(segment)
            if segment.checkpoint and not self._take_checkpoint(peer, segment.checkpoint):
                break
        opening = journal.opening and journal.opening.statement.closing
        if (
            chunk.state
            and opening
            and not journal.opening_state
            and state_hash(chunk.state) == opening.state_hash
        ):
            journal.opening_state = chunk.state

    def _hold(self, segment: Segment) -> None:
        self._forget_delivered()
        known = self._unverified_from + len(self._unverified) - segment.first
        if known < 0:
            raise TrustError("the records leave a gap")
        self._unverified += segment.records[known:]
        self._unverified_bytes += sum(len(record) + 64 for record in segment.records[known:])
        if self._unverified_bytes > MAX_UNVERIFIED_BYTES:
            raise TrustError("too many records with no checkpoint")

    def _forget_delivered(self) -> None:
        if self._unverified_from != self._journal.position:
            del self._unverified[: self._journal.position - self._unverified_from]
            self._unverified_from = self._journal.position
            self._unverified_bytes = sum(len(record) + 64 for record in self._unverified)

    def _take_checkpoint(self, peer: bytes, checkpoint: Checkpoint) -> bool:
        """False if nothing after this checkpoint can be used yet."""
        journal, statement = self._journal, checkpoint.statement
        history, earlier = journal.history, journal.history_before
        if statement.epoch < history.epoch:
            overrules = statement.is_handover and statement.lineage == history.lineage
            if overrules and earlier is not None and earlier.epoch == statement.epoch:
                earlier.verify(checkpoint)
                raise LeftOut(checkpoint)
            return True
        if statement.epoch > history.epoch:
            raise TrustError("an epoch's closing is missing")
        history.verify(checkpoint)
        if statement.position < journal.position:
            if statement.closing is not None:
                raise LeftOut(checkpoint)
            return True
        if statement.closing is not None and not self._close(checkpoint, peer):
            return False
        if history.epoch > statement.epoch:  # this node had the records and the state itself
            return True
        self._forget_delivered()
        records = self._unverified[: statement.position - journal.position]
        if journal.hash_after(records) != statement.hash:
            raise TrustError("the records do not match their checkpoint")
        for encoded in records:
            journal.deliver(decode_record(encoded), encoded)
        journal.record_checkpoint(checkpoint)
        return True

    def _pass_over(self, peer: bytes) -> None:
        self._turns[peer] = self._turns.get(peer, 0) + 1
        self._source = self._asked_of = None
