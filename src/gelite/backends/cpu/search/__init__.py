"""Kernels of the search family."""

from gelite.backends.cpu.search import membership, scan, stages

__all__ = ["membership", "scan", "stages"]
