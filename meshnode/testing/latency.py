"""Percentiles of many delays, in memory that does not grow with their number."""

from collections import Counter


class Latencies:
    def __init__(self, counts: Counter[float] | None = None) -> None:
        self._counts = counts or Counter()  # by milliseconds, to three digits

    def __len__(self) -> int:
        return self._counts.total()

    def __add__(self, other: "Latencies") -> "Latencies":
        return Latencies(self._counts + other._counts)

    def add(self, delay_ns: int) -> None:
        self._counts[float(f"{max(delay_ns, 0) / 1e6:.3g}")] += 1

    def percentile_ms(self, percent: float) -> float:
        """Zero if nothing was added."""
        remaining = len(self) * percent / 100
        for delay_ms, count in sorted(self._counts.items()):
            remaining -= count
            if remaining <= 0:
                return delay_ms
        return 0.0

    def summary(self) -> dict[str, float]:
        return {"p50": self.percentile_ms(50), "p99": self.percentile_ms(99), "max": self.percentile_ms(100)}
