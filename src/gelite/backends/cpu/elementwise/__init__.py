"""Kernels of the elementwise operators, alone and fused."""

from gelite.backends.cpu.elementwise import planners

__all__ = ["planners"]
