"""Runnable scenarios on the simulator. Each prints a table and draws a plot."""
