"""Operators that users define with a NumPy function."""
