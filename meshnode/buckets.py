"""Rate limits."""

from collections.abc import Hashable

from meshnode.units import LONG_AGO_NS, SECOND_NS

_FEW_KEYS = 256


class Buckets:
    """A token bucket for each key: `rate` a second on average, and `burst` at once."""

    def __init__(self, rate: float, burst: int) -> None:
        self._cost_ns = SECOND_NS / rate
        self._burst_ns = burst * self._cost_ns
        self._full_at_ns: dict[Hashable, float] = {}
        self._sweep_above = _FEW_KEYS

    def ready_ns(self, key: Hashable) -> int:
        """From this time on, there is a token to take."""
        return int(self._full_at_ns.get(key, LONG_AGO_NS) + self._cost_ns - self._burst_ns)

    def take(self, key: Hashable, now_ns: int, amount: int = 1, *, may_overdraw: bool = False) -> bool:
        """False, and nothing is taken, if the bucket holds too little."""
        full_at_ns = self._full_at_ns.get(key, now_ns)
        full_at_ns = (full_at_ns if full_at_ns > now_ns else now_ns) + amount * self._cost_ns
        if full_at_ns - now_ns > self._burst_ns and not may_overdraw:
            return False
        self._full_at_ns[key] = full_at_ns
        if len(self._full_at_ns) > self._sweep_above:  # a full bucket is the same as none
            self._full_at_ns = {each: at_ns for each, at_ns in self._full_at_ns.items() if at_ns > now_ns}
            self._sweep_above = 2 * len(self._full_at_ns) + _FEW_KEYS
        return True
