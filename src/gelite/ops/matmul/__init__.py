"""Matrix products."""

from gelite.ops.matmul import products

__all__ = ["products"]
