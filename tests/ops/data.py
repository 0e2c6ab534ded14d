"""Test data that several families use."""

import numpy as np

_RNG = np.random.default_rng(0)


def normal(*shape):
    """The same for each shape."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return _RNG.integers(-4, 5, shape).astype(np.float32)


def longs(*values):
    return np.array(values, np.int64)
