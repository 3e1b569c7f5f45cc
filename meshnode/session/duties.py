"""What a member says about the roster on its own account: accusations, proofs, tickets and its distance."""

from meshnode.session.epoch import Epoch, Surroundings
from meshnode.session.frames import Ticket
from meshnode.session.liveness import Liveness
from meshnode.ticks import items
from meshnode.ticks.player import Player
from meshnode.units import MS_NS

REPORT_EVERY_NS = 500 * MS_NS
MAX_TICKETS_PER_EPOCH = 256


class Duties:
    def __init__(self, around: Surroundings, player: Player) -> None:
        self._around = around
        self._player = player
        self._epoch_id = b""
        self._said: set[items.Item] = set()  # in this epoch
        self._rtt_ms = 0
        self._reported_ns: int | None = None

    def review(self, epoch: Epoch, liveness: Liveness, now_ns: int) -> None:
        for seat in liveness.to_drop(now_ns):
            self.say_once(epoch, items.Accuse(epoch.number, seat))
        for member, (first, second) in epoch.gossip.graph.forks.items():
            self.say_once(epoch, items.ForkProof(epoch.roster[member].seat, first.signed, second.signed))
        epoch.gossip.expose_forks()
        self._report_distance(epoch, now_ns)

    def sponsor(self, epoch: Epoch, joiner: bytes, ticket: Ticket) -> None:
        if ticket.epoch == epoch.number and len(self._said) < MAX_TICKETS_PER_EPOCH:
            self.say_once(epoch, items.Join(ticket.epoch, joiner, ticket.event_key, ticket.signature))

    def say_once(self, epoch: Epoch, item: items.Item) -> None:
        if epoch.id != self._epoch_id:
            self._epoch_id, self._said = epoch.id, set()
        if item not in self._said:
            self._said.add(item)
            self._player.outbox.add(item)
            self._player.wants_to_send = True

    def _report_distance(self, epoch: Epoch, now_ns: int) -> None:
        rtt_ns = self._around.peers.typical_rtt_ns(epoch.gossip.members)
        epoch.review_pace()
        is_rested = self._reported_ns is None or now_ns - self._reported_ns > REPORT_EVERY_NS
        if is_rested and abs(rtt_ns // MS_NS - self._rtt_ms) > max(5, self._rtt_ms // 10):
            self._rtt_ms, self._reported_ns = rtt_ns // MS_NS, now_ns
            self._player.outbox.add(items.DelayReport(self._rtt_ms))
        if self._rtt_ms and epoch.ledger.state.origin_ns is not None:
            self._player.automatic_delay.measure(self._rtt_ms, epoch.ledger.schedule.typical_rtt_ms)
