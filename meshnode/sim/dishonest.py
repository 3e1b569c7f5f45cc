"""Dishonest members. Each is a real node that bends what it creates or what it sends.

Match(4, nodes={3: Forker})
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from random import Random
from typing import Any

from msgspec.structs import replace

from meshnode.dag.event import Event
from meshnode.dag.wire import WireEvent, to_wire
from meshnode.gossip.mail import encode_part
from meshnode.gossip.repair import Have, Want
from meshnode.session import frames
from meshnode.session.epoch import Epoch
from meshnode.session.node import Node
from meshnode.sim.network import Host
from meshnode.ticks import items
from meshnode.ticks.records import MessagesRecord, encode_record, pack_messages
from meshnode.units import MS_NS

HOUR_NS = 3_600_000 * MS_NS


class _BentEpoch(Epoch):
    def __init__(self, cheat: "Cheat", *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cheat = cheat

    def draft(self, payload: bytes, time_ns: int) -> Event:
        event = super().draft(payload, time_ns)
        self._cheat.bend_event(self, event)
        return event


class Cheat(Node):
    """Honest, until a subclass overrides `bend_event`, `bend_part` or `meddle`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.around.make_epoch = partial(_BentEpoch, self)
        self.random = Random(self.around.event_key.public)
        self.hold_until_ns = 0  # what it sends waits until then
        self.now_ns = 0
        self._held: deque[tuple[int, bytes, bytes]] = deque()

    @property
    def epoch(self) -> Epoch | None:
        return self.attendance.sitting.live if self.attendance else None

    def bend_event(self, epoch: Epoch, event: Event) -> None:
        """Change an event of its own before it is signed."""

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        """Change or drop something on its way out."""
        return part

    def meddle(self, epoch: Epoch) -> None:
        """Send something extra, at each turn."""

    def own_event(self, part: frames.Part) -> Event | None:
        for epoch in self.attendance.sitting.epochs if self.attendance else ():
            if isinstance(part, WireEvent) and (part.epoch_tag, part.creator) == (epoch.gossip.tag, epoch.me):
                return epoch.gossip.graph.chains[epoch.me][part.seq]
        return None

    def sibling(self, epoch: Epoch, event: Event, **changes: Any) -> WireEvent:
        """A validly signed variant of one of its own events."""
        twin = Event(event.creator, event.self_parent, event.parents, event.timestamp_ns, event.payload)
        twin.reveal, twin.commitment = event.reveal, event.commitment
        for name, value in changes.items():
            setattr(twin, name, value)
        self.around.event_key.sign(twin, epoch.id)
        return to_wire(twin, epoch.gossip.tag, len(epoch.roster))

    def poll(self, now_ns: int) -> int:
        self.now_ns = now_ns
        wake_ns = super().poll(now_ns)
        honest, self.outgoing[:] = self.outgoing[:], []
        for peer, frame in honest:
            if peer != self.around.terms.settings.relay_key:
                parts = [bent for part in frames.decode_frame(frame) if (bent := self.bend_part(peer, part))]
                frame = encode_part(parts)
            self._held.append((self.hold_until_ns, peer, frame))
        while self._held and self._held[0][0] <= now_ns:
            self.outgoing.append(self._held.popleft()[1:])
        if self.epoch:
            self.meddle(self.epoch)
        return min(wake_ns, self._held[0][0]) if self._held else wake_ns


class Forker(Cheat):
    """After a while, shows every second peer another version of some events, with another message in it."""

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        epoch, event = self.epoch, self.own_event(part)
        if not isinstance(part, WireEvent) or epoch is None or part.epoch_tag != epoch.gossip.tag:
            return part
        if event and event.seq > 10 and event.hash[0] < 32 and epoch.gossip.members[peer] % 2:
            first = epoch.ledger.state.seats[epoch.seat].next_item
            payload = items.encode_batch(items.Batch(first, [items.Post(pack_messages([b"two-faced"]))]))
            return self.sibling(epoch, event, payload=payload)
        return part


class Censor(Cheat):
    """Never names, forwards or serves the events of the next member."""

    def bend_event(self, epoch: Epoch, event: Event) -> None:
        victim = (epoch.me + 1) % len(epoch.roster)
        event.parents = [parent for parent in event.parents if parent.creator != victim or victim == epoch.me]

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        return None if isinstance(part, WireEvent) and not self.own_event(part) else part


class SelectiveSender(Cheat):
    """Gives its events to one peer only, and keeps sending heartbeats to all."""

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        is_favoured = self.epoch is not None and peer == next(iter(self.epoch.gossip.members), None)
        return part if is_favoured or not isinstance(part, WireEvent) else None


class ClockLiar(Cheat):
    """Stamps its events, and tells its peers, times that are hours off in either direction."""

    def bend_event(self, epoch: Epoch, event: Event) -> None:
        event.timestamp_ns = self.random.choice([0, event.timestamp_ns + 5 * HOUR_NS])

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        if isinstance(part, frames.Heartbeat) and part.start_ns is not None:
            return replace(part, start_ns=part.start_ns + (5 if peer[1] % 2 else -5) * HOUR_NS)
        return part


class LagGriefer(Cheat):
    """Flips a lag switch several times a second, and claims to be very far away."""

    def meddle(self, epoch: Epoch) -> None:
        if self.now_ns > self.hold_until_ns + 100 * MS_NS:
            self.hold_until_ns = self.now_ns + self.random.randrange(50, 400) * MS_NS
            self.outbox.add(items.DelayReport(60_000))


class Flooder(Cheat):
    """Sends junk, costly requests, false claims, and events whose parents never come."""

    BURST = 4
    _flooded_ns = 0

    def meddle(self, epoch: Epoch) -> None:
        chain = epoch.gossip.graph.chains[epoch.me]
        if not chain or self.now_ns < self._flooded_ns + 20 * MS_NS:
            return
        self._flooded_ns = self.now_ns
        for _ in range(self.BURST):
            junk = self.junk(epoch, chain[-1])
            self.outgoing += [(peer, junk) for peer in epoch.gossip.members]

    def junk(self, epoch: Epoch, newest: Event) -> bytes:
        random, tag, size = self.random, epoch.gossip.tag, len(epoch.roster)
        far = tuple(random.randrange(1, 1 << 20) for _ in range(size))
        orphan = WireEvent(
            tag, random.randrange(size), 0, 0, far, random.randbytes(64), random.randbytes(800)
        )
        genuine = encode_part([to_wire(newest, tag, size)])
        cut = random.randrange(len(genuine))
        choices: list[Any] = [
            [orphan],
            [orphan],
            [replace(orphan, parents=epoch.gossip.graph.counts())],
            [Have(tag, far, prod=True)],
            [Want(tag, tuple(max(0, count - 2) for count in epoch.gossip.graph.counts()), far, True, [])],
            [frames.Vote(random.randbytes(32), random.randbytes(64) + b"\0", closes=True)],
            [frames.Ticket(epoch.number, random.randbytes(32), random.randbytes(65))],
            genuine[:cut] + random.randbytes(1) + genuine[cut + 1 :],
            random.randbytes(100),
        ]
        choice = random.choice(choices)
        return choice if isinstance(choice, bytes) else encode_part(choice)


class ForkFlooder(Flooder):
    """Signs forks without end."""

    def junk(self, epoch: Epoch, newest: Event) -> bytes:
        return encode_part([self.sibling(epoch, newest, timestamp_ns=self.random.randrange(1 << 40))])


class OrderGamer(Cheat):
    """Sends its inputs a tick early, and names no rival's event that it can do without."""

    def meddle(self, epoch: Epoch) -> None:
        self.set_input_delay(1)

    def bend_event(self, epoch: Epoch, event: Event) -> None:
        if event.seq % 3:
            event.parents = [event.self_parent] if event.self_parent else []
        else:
            event.parents = [chain[-1] for chain in epoch.gossip.graph.chains if chain]


class RevealWithholder(Cheat):
    """Holds back half of its witnesses until their round is decided, by a secret that it has looked at."""

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        event = self.own_event(part)
        if event and event.reveal and event.reveal[0] % 2 and self.now_ns > self.hold_until_ns:
            self.hold_until_ns = self.now_ns + 8 * self.around.peers.rtt_ns(peer) + 40 * MS_NS
        return part


class LyingSource(Cheat):
    """Claims to be far ahead, and answers those who catch up with nothing, or with a doctored stream."""

    def bend_part(self, peer: bytes, part: frames.Part) -> frames.Part | None:
        if isinstance(part, frames.Heartbeat) and part.session:
            return replace(part, epoch=part.epoch + 5, logged=part.logged + 10**6)
        if isinstance(part, frames.Shortcut):
            return replace(part, data=part.data + b"!")
        if isinstance(part, frames.Chunk):
            forged = encode_record(MessagesRecord(0, 1, pack_messages([b"forged"])))
            for segment in part.segments:
                segment.records[-1:] = [forged] * bool(segment.records)
            return self.random.choice([part, part, None, frames.Chunk([], part.state + b"!")])
        return part


CHEATS: dict[str, type[Cheat]] = {
    "forker": Forker,
    "censor": Censor,
    "selective sender": SelectiveSender,
    "clock liar": ClockLiar,
    "lag griefer": LagGriefer,
    "flooder": Flooder,
    "fork flooder": ForkFlooder,
    "order gamer": OrderGamer,
    "reveal withholder": RevealWithholder,
    "lying source": LyingSource,
}


def adversarial_scheduler(seed: int, most_ms: float = 150) -> Callable[[Host, Host, bytes], int]:
    """A `Network.scheduler` that reads the traffic, and tries to split every vote.

    Each witness reaches a random half of the members late, and so do the signatures on an epoch's end.
    """

    def delay_ns(sender: Host, receiver: Host, frame: bytes) -> int:
        try:
            parts = frames.decode_frame(frame)
        except ValueError:
            return 0
        for part in parts:
            if isinstance(part, frames.Vote | frames.Proposal) or (
                isinstance(part, WireEvent) and part.commitment
            ):
                coin = sha256(b"%d" % seed + part.signature + receiver.key).digest()
                return int(most_ms * MS_NS * coin[1] / 255) * (coin[0] % 2)
        return 0

    return delay_ns
