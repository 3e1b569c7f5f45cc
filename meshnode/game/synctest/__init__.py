"""Whether a game is deterministic, and if not, at which tick and why."""
