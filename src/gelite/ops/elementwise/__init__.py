"""Operators that compute each element of the result from the matching elements of the inputs."""

from gelite.ops.elementwise import activations, arithmetic, cast, fused, logic

__all__ = ["activations", "arithmetic", "cast", "fused", "logic"]
