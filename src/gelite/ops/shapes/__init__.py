"""Operators that rearrange, join, split and create tensors."""

from gelite.ops.shapes import creation, joining, padding, reshaping, views

__all__ = ["creation", "joining", "padding", "reshaping", "views"]
