"""Whole matches on a virtual clock and network, run by the very same node objects. A seed fixes a run."""

from meshnode.sim.chain import ChainMatch
from meshnode.sim.match import Match
from meshnode.sim.network import Link

__all__ = ["ChainMatch", "Link", "Match"]
