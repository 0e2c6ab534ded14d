"""Philox4x32-10, and TensorFlow's ways of reading its blocks as uniform and normal values.

A block is four 32-bit words, and a pure function of a 64-bit key and a 128-bit counter.
"""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from gelite.core.dtypes import Array, DType, compute_dtype, float64, uint32, uint64
from gelite.core.rules import ceil_div

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
WORD = 0xFFFFFFFF

# Box-Muller raises its first uniform to this, in every dtype, so no normal exceeds 5.68.
SMALLEST_UNIFORM = 1e-7


class Origin(NamedTuple):
    """The key, and the counter of the first block that a call may read."""

    key: int
    counter: int

    @staticmethod
    def of(key: int, low: int, high: int) -> "Origin":
        """From a key and the halves of a counter, each signed or unsigned."""
        return Origin(key % 2**64, high % 2**64 << 64 | low % 2**64)

    def advanced(self, count: int) -> "Origin":
        return Origin(self.key, (self.counter + count) % 2**128)

    def as_arrays(self) -> tuple[Array, Array]:
        """The `key` and `counter` inputs of a stateless operator."""
        halves = (self.counter % 2**64, self.counter >> 64)
        return np.array((self.key,), uint64), np.array(halves, uint64)


def blocks(origin: Origin, offsets: Array) -> Array:
    """The blocks at a vector of offsets from `origin`, as rows of four uint32."""
    _, (first_low, first_high) = origin.as_arrays()
    low = offsets.astype(uint64) + first_low
    high = (low < first_low) + first_high
    c0, c1, c2, c3 = low & WORD, low >> 32, high & WORD, high >> 32
    k0, k1 = origin.key & WORD, origin.key >> 32
    for _ in range(ROUNDS):
        p, q = c0 * MULTIPLIERS[0], c2 * MULTIPLIERS[1]
        c0, c1, c2, c3 = q >> 32 ^ c1 ^ k0, q & WORD, p >> 32 ^ c3 ^ k1, p & WORD
        k0, k1 = (k0 + KEY_STEPS[0]) & WORD, (k1 + KEY_STEPS[1]) & WORD
    return np.stack([c0, c1, c2, c3], axis=-1).astype(uint32)


def values_per_block(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 4


def unsigned(words: Array, dtype: DType) -> Array:
    """Rows of blocks as unsigned integers as wide as `dtype`; the low word comes first."""
    if dtype.itemsize == 4:
        return words
    longs: Array = words[:, 1::2].astype(uint64) << 32 | words[:, ::2]
    return longs


def uniforms(words: Array, dtype: DType) -> Array:
    """Rows of blocks as exact values in [0, 1), in the compute dtype: the low bits, as many as
    the fraction of `dtype` holds. For float64 the high word comes first."""
    bits = words[:, ::2].astype(uint64) << 32 | words[:, 1::2] if dtype == float64 else words
    steps = 2 ** int(ml_dtypes.finfo(dtype).nmant)
    values: Array = (bits & steps - 1).astype(compute_dtype(dtype)) / steps
    return values


def normals(words: Array, dtype: DType) -> Array:
    """Rows of blocks as standard normal values, in the compute dtype, by Box-Muller."""
    pairs = uniforms(words, compute_dtype(dtype))
    radius = np.sqrt(-2 * rounded(np.log, np.maximum(pairs[:, ::2], SMALLEST_UNIFORM)))
    angle = rounded(lambda turns: 2 * np.pi * turns, pairs[:, 1::2])
    pairs[:, ::2], pairs[:, 1::2] = radius * rounded(np.sin, angle), radius * rounded(np.cos, angle)
    return pairs


def rounded(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)` in the dtype of `x`, free of the error of NumPy's narrow functions."""
    return function(x.astype(float64)).astype(x.dtype)


def first_values(
    read: Callable[[Array, DType], Array], origin: Origin, count: int, dtype: DType
) -> Array:
    """The first `count` values that `read` makes of the consecutive blocks from `origin`."""
    offsets = np.arange(ceil_div(count, values_per_block(dtype)))
    return read(blocks(origin, offsets), dtype).ravel()[:count]
