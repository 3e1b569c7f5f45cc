"""Sample games, each short enough to read as a tutorial."""
