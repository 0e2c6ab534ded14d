"""Tensors' data: how it is taken in, laid out and allocated."""
