"""Operators that rearrange, join, split and create tensors."""
