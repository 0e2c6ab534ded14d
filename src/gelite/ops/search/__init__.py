"""Nearest-neighbour search: scanning quantised vectors, and picking the best of many."""

from gelite.ops.search import membership, scan, stages

__all__ = ["membership", "scan", "stages"]
