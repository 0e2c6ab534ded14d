"""Kernels of the reductions."""
