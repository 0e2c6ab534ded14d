"""Operators that pick elements by position or by rank."""

from gelite.ops.indexing import gathering, ranking, slicing

__all__ = ["gathering", "ranking", "slicing"]
