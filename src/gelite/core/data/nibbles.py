"""4-bit types as devices and files hold them: two to a byte, the first in the low four bits.

In an array, each element has a byte to itself.
"""

import numpy as np

from gelite.core.dtypes import FLOAT4S, Array, DType, int4, uint8

NIBBLES = (int4, *FLOAT4S)


def bit_width(dtype: DType) -> int:
    return 4 if dtype in NIBBLES else 8 * dtype.itemsize


def packed_bytes(count: int, dtype: DType) -> int:
    """The room that `count` elements take in a file."""
    return -(-count * bit_width(dtype) // 8)


def packed(values: Array) -> Array:
    """The bytes of 4-bit values in row-major order. An odd last one is followed by zeros."""
    nibbles = values.reshape(-1).view(uint8) & 0xF
    pairs = nibbles[::2].copy()
    pairs[: nibbles.size // 2] |= nibbles[1::2] << 4
    return pairs


def unpacked(data: Array, count: int | None = None, dtype: DType = int4) -> Array:
    """The first `count` values, by default all, in the bytes of an array."""
    pairs = np.ascontiguousarray(data).reshape(-1).view(uint8)
    return np.stack([pairs & 0xF, pairs >> 4], axis=-1).reshape(-1)[:count].view(dtype)
