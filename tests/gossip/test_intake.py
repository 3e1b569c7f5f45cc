"""What one node's intake takes, refuses and holds."""

import pytest
from msgspec.structs import replace

from meshnode.dag.event import Event, EventKey, commitment_to, proves_fork
from meshnode.dag.graph import Graph
from meshnode.dag.wire import to_wire
from meshnode.gossip.intake import (
    EVENT_COST_BYTES,
    MAX_EVENTS_PER_SECOND,
    MAX_ORPHAN_BYTES,
    ORPHAN_LIFE_NS,
    Intake,
)
from meshnode.voting.hashgraph import Hashgraph

EPOCH = b"e" * 32
KEYS = [EventKey(bytes([member]) * 32) for member in range(4)]


def signed(creator, self_parent=None, *others, epoch=EPOCH, **fields):
    parents = sorted(filter(None, [self_parent, *others]), key=lambda parent: parent.creator)
    event = Event(creator, self_parent, parents)
    for name, value in fields.items():
        setattr(event, name, value)
    KEYS[creator].sign(event, epoch)
    return event


class Receiver:
    def __init__(self, accept=lambda event, source: True, **options):
        self.graph = Graph(4)
        self.intake = Intake(self.graph, EPOCH, [key.public for key in KEYS], accept, **options)

    def take(self, event, source=None, now_ns=0, **options):
        wire = to_wire(event, 0, 4, **options) if isinstance(event, Event) else event
        return self.intake.take(wire, wire.creator if source is None else source, now_ns)

    def has(self, event):
        return event.hash in self.graph.by_hash


@pytest.mark.parametrize("with_hashes", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        {"creator": 1},
        {"timestamp_us": 6},
        {"base": 1},
        {"parents": (1, 0, 0, 0)},
        {"parents": (1, 0, 1, 0)},
        {"parents": (0, 1, 0, 0)},
        {"payload": b"jump!"},
        {"payload": b""},
        {"commitment": b"d" * 32},
        {"reveal": b"s" * 16},
        {"reveal": b"", "payload": b"r" * 16 + b"jump"},
        {"signature": bytes(64)},
        {"parent_hashes": bytes(64)},
    ],
    ids=str,
)
def test_an_event_with_any_field_changed_is_refused(change, with_hashes):
    firsts, receiver = [signed(member) for member in range(3)], Receiver()
    event = signed(0, *firsts[:2], timestamp_ns=5000, payload=b"jump", commitment=b"c" * 32, reveal=b"r" * 16)
    for first in firsts:
        receiver.take(first)
    receiver.take(replace(to_wire(event, 0, 4, with_hashes=with_hashes), **change))
    assert len(receiver.graph.by_hash) == 3
    receiver.take(event, with_hashes=with_hashes)
    assert receiver.has(event)


def test_an_event_of_another_epoch_or_match_is_refused():
    receiver = Receiver()
    receiver.take(signed(0, epoch=b"f" * 32))
    assert not receiver.graph.by_hash


def test_a_wrong_or_missing_reveal_makes_a_witness_invalid():
    hashgraph, secret = Hashgraph(1), b"s" * 16
    first = signed(0, commitment=commitment_to(secret))
    hashgraph.place(first)
    hashgraph.add(first)

    def is_valid(**fields):
        event = signed(0, first, **fields)
        hashgraph.place(event)
        return hashgraph.keeps_pledge(event)

    assert is_valid(reveal=secret, commitment=commitment_to(b"next"))
    assert not is_valid(reveal=b"t" * 16, commitment=commitment_to(b"next"))
    assert not is_valid(commitment=commitment_to(b"next"))
    assert not is_valid(reveal=secret)


def test_events_wait_for_their_parents():
    receiver, chain = Receiver(), [signed(0)]
    for _ in range(50):
        chain.append(signed(0, chain[-1]))
    assert [receiver.take(event) for event in reversed(chain)] == [False] * 50 + [True]
    assert receiver.graph.counts() == (51, 0, 0, 0)


def test_a_fork_is_proved_and_then_taken_only_when_needed():
    receiver, root = Receiver(), signed(3)
    forks = [signed(3, root, timestamp_ns=1000 * number) for number in range(3)]
    for event in (root, *forks):
        receiver.take(event)
    assert [receiver.has(fork) for fork in forks] == [True, True, False]
    assert proves_fork(KEYS[3].public, *(event.signed for event in receiver.graph.forks[3]))

    honest = signed(1, None, forks[2])
    assert not receiver.take(honest) and not receiver.has(honest)  # by number, it names the wrong fork
    receiver.take(honest, with_hashes=True)
    assert receiver.intake.wanted_hashes(1) == [forks[2].hash]
    receiver.take(forks[2], source=1, with_hashes=True)
    assert receiver.has(honest)


def test_honest_events_prove_no_fork():
    first = signed(0)
    for other in (first, signed(0, first), signed(0, epoch=b"f" * 32), signed(1)):
        assert not proves_fork(KEYS[0].public, first.signed, other.signed)


def test_thousands_of_forks_cost_two_events_and_two_signature_checks():
    checks = []
    receiver = Receiver(check=lambda *given: checks.append(given) or True)
    for number in range(3000):
        receiver.take(signed(3, timestamp_ns=1000 * number), with_hashes=number % 2)
    assert len(receiver.graph.by_hash) == len(checks) == 2


def test_events_whose_parents_never_come_are_bounded_and_crowd_out_nobody():
    receiver, first = Receiver(), signed(1)
    wire = to_wire(signed(3), 0, 4)
    for number in range(1, 10_000):
        receiver.take(replace(wire, parents=(0, 0, number, 0), signature=number.to_bytes(64)))
    assert len(receiver.intake._orphans) == MAX_ORPHAN_BYTES // EVENT_COST_BYTES
    second = signed(1, first)
    receiver.take(second)
    receiver.take(first)
    assert receiver.has(second)
    receiver.intake.expire(ORPHAN_LIFE_NS + 1)
    assert not receiver.intake._orphans


def test_a_creator_cannot_push_events_faster_than_the_limit():
    receiver, event = Receiver(), None
    for _ in range(MAX_EVENTS_PER_SECOND + 100):
        receiver.take(event := signed(3, event))
    assert receiver.graph.counts()[3] == MAX_EVENTS_PER_SECOND
