"""Rosters and epochs: wires graph, voting, gossip and ticks into a running node."""
