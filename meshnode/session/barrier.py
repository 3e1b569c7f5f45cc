"""The start barrier: founders gather each other's event keys, then all sign the genesis that these make.

A founder that restarts meanwhile brings a new key, and everyone signs again. A node starts only on the
genesis that it signed last, so all start on the same one.
"""

import msgspec

from meshnode.session.frames import Founding
from meshnode.trust.checkpoint import Charter, founding_digest
from meshnode.trust.identity import Identity, recover, tagged_hash
from meshnode.trust.terms import Genesis, Terms

PROTOCOL_VERSION = 1
FIRST_HAND_NS = 1_000_000_000
MAX_RETIRED_KEYS = 1024


def fingerprints(terms: Terms) -> dict[str, bytes]:
    values = {
        "protocol version": PROTOCOL_VERSION,
        "list of players": (terms.seats, terms.founders),
        **msgspec.structs.asdict(terms.settings),
    }
    return {name: tagged_hash("term", msgspec.msgpack.encode(value))[:4] for name, value in values.items()}


class Barrier:
    def __init__(self, terms: Terms, identity: Identity, event_key: bytes) -> None:
        """For a founder. It has a charter once `signatures` is full."""
        self._terms = terms
        self._identity = identity
        self._fingerprints = fingerprints(terms)
        self._seat = terms.seats.index(identity.public)
        self._keys = [b""] * terms.founders
        self._signatures = [b""] * terms.founders
        self._first_hand_ns: dict[int, int] = {}
        self._retired: set[bytes] = set()
        self._set_key(self._seat, event_key)

    @property
    def view(self) -> Founding:
        return Founding(tuple(self._fingerprints.values()), tuple(self._keys), tuple(self._signatures))

    @property
    def missing(self) -> tuple[int, ...]:
        """Who has not arrived, or, when all have, who has gone again without signing."""
        awaited = self._signatures if all(self._keys) else self._keys
        return tuple(seat for seat, value in enumerate(awaited) if not value)

    @property
    def has_signed(self) -> bool:
        return bool(self._signatures[self._seat])

    @property
    def charter(self) -> Charter | None:
        return Charter(self._genesis, tuple(self._signatures)) if all(self._signatures) else None

    @property
    def _genesis(self) -> Genesis:
        return Genesis(self._terms, tuple(self._keys))

    def hear(self, sender: int, view: Founding, now_ns: int) -> None:
        if not len(view.event_keys) == len(view.signatures) == len(self._keys):
            return
        self._first_hand_ns[sender] = now_ns
        for seat, key in enumerate(view.event_keys):
            if len(key) != 32 or seat == self._seat or key == self._keys[seat]:
                continue
            has_first_hand = now_ns - self._first_hand_ns.get(seat, now_ns - FIRST_HAND_NS) < FIRST_HAND_NS
            if seat == sender or not (has_first_hand or key in self._retired):
                self._set_key(seat, key)
        if all(self._keys) and view.event_keys == tuple(self._keys):
            digest = founding_digest(self._genesis)
            for seat, signature in enumerate(view.signatures):
                if not self._signatures[seat] and recover(digest, signature) == self._terms.seats[seat]:
                    self._signatures[seat] = signature

    def _set_key(self, seat: int, key: bytes) -> None:
        if len(self._retired) < MAX_RETIRED_KEYS:
            self._retired.add(self._keys[seat])
        self._keys[seat] = key
        self._signatures = [b""] * len(self._keys)
        if all(self._keys):
            self._signatures[self._seat] = self._identity.sign(founding_digest(self._genesis))
