"""Times are whole nanoseconds."""

MS_NS = 1_000_000
SECOND_NS = 1_000_000_000
NEVER_NS = 1 << 62
LONG_AGO_NS = -NEVER_NS
