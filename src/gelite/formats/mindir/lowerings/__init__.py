"""MindSpore's primitives as GE's operators."""
