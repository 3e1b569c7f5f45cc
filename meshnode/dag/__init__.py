"""Signed events, their encoding and the graph that they form."""
