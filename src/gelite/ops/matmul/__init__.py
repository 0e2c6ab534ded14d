"""Matrix products."""

from gelite.ops.matmul import fused, products

__all__ = ["fused", "products"]
