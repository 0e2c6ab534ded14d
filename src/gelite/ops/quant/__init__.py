"""Quantisers, products of quantised tensors, and the routing of rows to experts."""
