"""Kernels of the elementwise operators, alone and fused."""
