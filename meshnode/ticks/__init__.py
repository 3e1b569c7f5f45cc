"""From ordered items to the ticks, messages and randomness that a game is given."""
