"""Kernels of the search family."""
