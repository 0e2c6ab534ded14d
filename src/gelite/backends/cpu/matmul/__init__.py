"""Kernels of the matrix products. Convolution runs on them too; `contraction` tells how."""

from gelite.backends.cpu.matmul import attention, products

__all__ = ["attention", "products"]
