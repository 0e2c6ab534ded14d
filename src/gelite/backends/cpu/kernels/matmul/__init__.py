"""Kernels of the matrix products."""
