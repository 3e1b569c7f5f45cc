"""Virtual voting: rounds, fame, order and consensus time, from the graph alone."""
