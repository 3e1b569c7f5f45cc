"""Randomness on the chain, by commit and reveal.

A round opens when a draw or a span key needs one. Each player then answers with a share, which reveals
the secret of its last commitment in the chain and commits to the next. So every secret is fixed before
the draw is asked for, and sent only afterwards. Whoever withholds shares picks among their subsets.
"""

from meshnode.trust.identity import tagged_hash
from meshnode.trust.terms import max_faulty
from meshnode.units import SECOND_NS

ROUND_PATIENCE_NS = SECOND_NS


def _commitment(secret: bytes) -> bytes:
    return tagged_hash("commitment", secret)


class Beacon:
    def __init__(self, value: bytes) -> None:
        self.value = value
        self.round = 0
        self.opened_ns: int | None = 0  # round 0 is open from the start, and gathers the first commitments
        self._commitments: dict[int, tuple[int, bytes]] = {}  # seat -> the round that it came in, and itself
        self._reveals: dict[int, bytes] = {}  # of all who answered; empty if it opened no commitment

    def awaits(self, seat: int) -> bool:
        return self.opened_ns is not None and seat not in self._reveals

    def share(self, seat: int, seed: bytes) -> bytes:
        """The answer to the open round of a player whose secrets all derive from `seed`."""
        last, _ = self._commitments.get(seat, (-1, b""))
        old, new = (tagged_hash("secret", seed, str(number).encode()) for number in (last, self.round))
        return self.round.to_bytes(4, "little") + old + _commitment(new)

    def add(self, seat: int, share: bytes) -> None:
        if self.awaits(seat) and int.from_bytes(share[:4], "little") == self.round:
            secret, (_, commitment) = share[4:36], self._commitments.get(seat, (0, b""))
            self._reveals[seat] = secret if _commitment(secret) == commitment else b""
            self._commitments[seat] = (self.round, share[36:])

    def close(self, roster: tuple[int, ...], time_ns: int) -> bool:
        """Close the open round if its time has come. True if that gave a new value."""
        if self.opened_ns is None:
            return False
        answers, faulty = (
            [self._reveals[seat] for seat in roster if seat in self._reveals],
            max_faulty(len(roster)),
        )
        overdue = time_ns >= self.opened_ns + ROUND_PATIENCE_NS and len(answers) > faulty
        if not answers or (len(answers) < len(roster) and not overdue):
            return False
        self.round, self.opened_ns, self._reveals = self.round + 1, None, {}
        secrets = [secret for secret in answers if secret]
        if len(secrets) > faulty:
            self.value = tagged_hash("beacon", self.value, *secrets)
        return len(secrets) > faulty
