"""Recordings of a match: written, packed, verified, scored and shown."""


class ReplayError(ValueError):
    """A recording cannot be written, read or believed. The message says why."""
