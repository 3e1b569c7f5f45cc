"""Before the start: a node either founds the match with the others, or finds it already running."""

from collections import Counter

from meshnode.gossip.mail import encode_part
from meshnode.session.barrier import Barrier, fingerprints
from meshnode.session.epoch import Surroundings
from meshnode.session.frames import Founding, Welcome
from meshnode.ticks.notices import GameEvent, Problem, Waiting
from meshnode.trust.checkpoint import Charter, TrustError
from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import max_faulty

PREFIX_BYTES = 4  # of the hashes in a heartbeat, which only tell states apart
DOUBT_NS = 1_000_000_000


class Arrival:
    def __init__(self, around: Surroundings, events: list[GameEvent], *, spectate: bool) -> None:
        terms = around.terms
        is_founder = not spectate and around.identity.public in terms.seats[: terms.founders]
        self._barrier = Barrier(terms, around.identity, around.event_key.public) if is_founder else None
        self._around = around
        self._events = events
        self._offers: dict[bytes, tuple[Charter, int]] = {}  # by peer
        self._missing: tuple[int, ...] | None = None
        self._complaints: set[tuple[bytes, str]] = set()

    @property
    def view_id(self) -> bytes:
        return tagged_hash("view", encode_part(self._barrier.view) if self._barrier else b"")[:PREFIX_BYTES]

    @property
    def is_counted_on(self) -> bool:
        """Whether the others may have started with this node as a member."""
        return self._barrier is not None and self._barrier.has_signed

    def hear(self, peer: bytes, part: Founding | Welcome, now_ns: int) -> bool:
        """True if there is something new to tell the others or to decide on."""
        terms, barrier = self._around.terms, self._barrier
        if isinstance(part, Welcome):
            return self._hear_charter(peer, part.charter, now_ns)
        if barrier is None or peer not in terms.seats or self._differs(peer, part.terms):
            return False
        before = barrier.view
        barrier.hear(terms.seats.index(peer), part, now_ns)
        return barrier.view != before

    def greet(self, peer: bytes) -> None:
        """Show the barrier to a founder who sees it otherwise."""
        terms, known = self._around.terms, self._around.peers.by_key.get(peer)
        is_in_step = known is not None and known.heartbeat.lineage == self.view_id
        if self._barrier and known and not is_in_step and peer in terms.seats[: terms.founders]:
            self._around.mail.send(peer, encode_part(self._barrier.view))

    def charter(self, now_ns: int) -> Charter | None:
        barrier, around = self._barrier, self._around
        if barrier and (charter := barrier.charter):
            return charter
        # One liar could offer an old match of the same players, so go by what most peers are playing.
        playing = Counter(peer.heartbeat.session for peer in around.peers.present(now_ns).values())
        del playing[b""]
        for charter, since_ns in self._offers.values():
            backers = playing[charter.genesis.session_id[:PREFIX_BYTES]]
            is_sure = backers > max_faulty(around.terms.founders) or now_ns - since_ns > DOUBT_NS
            is_fresh = around.event_key.public in charter.genesis.event_keys
            if backers and (is_fresh or (is_sure and backers == max(playing.values()))):
                return charter
        if barrier and not self._offers and barrier.missing != self._missing:
            self._missing = barrier.missing
            self._events.append(Waiting(barrier.missing))
        return None

    def _hear_charter(self, peer: bytes, charter: Charter, now_ns: int) -> bool:
        if peer in self._offers and self._offers[peer][0] == charter:
            return False
        try:
            charter.verify()
        except TrustError:
            return False
        if self._differs(peer, tuple(fingerprints(charter.genesis.terms).values())):
            return False
        if charter.genesis.terms == self._around.terms:
            self._offers[peer] = (charter, now_ns)
        return True

    def _differs(self, peer: bytes, theirs: tuple[bytes, ...]) -> bool:
        terms, others = self._around.terms, iter(theirs)
        name = next((name for name, ours in fingerprints(terms).items() if ours != next(others, b"")), None)
        if name is not None and (peer, name) not in self._complaints:
            self._complaints.add((peer, name))
            who = f"player {terms.seats.index(peer)}" if peer in terms.seats else "a player"
            self._events.append(Problem(f"{who} has a different {name}, so you cannot play together"))
        return name is not None
