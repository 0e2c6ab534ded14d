"""Kernels of the operators that pick elements."""
