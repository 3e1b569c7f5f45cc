"""Whole matches on loopback: nodes in this process with `cluster`, or sidecar processes with `sidecars`."""

from meshnode.testing.inprocess import Cluster, cluster
from meshnode.testing.processes import SidecarProcess, sidecars

__all__ = ["Cluster", "SidecarProcess", "cluster", "sidecars"]
