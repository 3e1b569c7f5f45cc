"""A token bucket."""


class Allowance:
    __slots__ = ("_burst_ns", "_clear_ns", "_per_second")

    def __init__(self, per_second: int, burst: int) -> None:
        self._per_second = per_second
        self._burst_ns = burst * 1_000_000_000 // per_second
        self._clear_ns = -(1 << 62)  # when all that was spent will have been earned back

    @property
    def ready_ns(self) -> int:
        """From this time on, there is something to spend."""
        return self._clear_ns - self._burst_ns

    def spend(self, amount: int, now_ns: int) -> bool:
        """Spend if anything is left. The last amount may overdraw, so no amount is too large for ever."""
        if now_ns < self._clear_ns - self._burst_ns:
            return False
        start_ns = self._clear_ns if self._clear_ns > now_ns else now_ns
        self._clear_ns = start_ns + amount * 1_000_000_000 // self._per_second
        return True
