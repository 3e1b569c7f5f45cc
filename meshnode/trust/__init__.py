"""Identities, rosters and checkpoints: what is signed, and how it is checked."""
