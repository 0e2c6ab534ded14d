"""Tensors as bare bytes, under a shape that a file states and may have got wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.data import nibbles
from gelite.core.dtypes import Array, DType, bool_, string
from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import Shape

_BYTES_PER_READ = 1 << 20


def require_shape(shape: Sequence[int], dtype: DType) -> None:
    """Refuse a shape that NumPy would, even for an empty array."""
    span = math.prod(filter(None, shape[:MAX_RANK])) * dtype.itemsize
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or span >= 2**63:
        raise FormatError(f"no tensor can have the shape {tuple(shape[: MAX_RANK + 1])}")


def stored_bytes(shape: Shape, dtype: DType) -> int:
    if dtype == string:
        raise UnsupportedError(f"gelite cannot read or write constants of {dtype.name}")
    require_shape(shape, dtype)
    return nibbles.packed_bytes(math.prod(shape), dtype)


def require_bytes(shape: Shape, dtype: DType, length: int) -> None:
    if (needed := stored_bytes(shape, dtype)) != length:
        raise FormatError(
            f"a {dtype.name} constant of shape {shape} takes {needed} bytes, got {length}"
        )


def from_bytes(data: Array, shape: Shape, dtype: DType) -> Array:
    """The constant in a vector of uint8, as a view of it where that can be."""
    require_bytes(shape, dtype, data.size)
    if dtype == bool_:  # any byte but 0 is true, and kernels count on 1
        return data.astype(bool_).reshape(shape)
    if dtype in nibbles.NIBBLES:
        return nibbles.unpacked(data, math.prod(shape), dtype).reshape(shape)
    return np.require(data.view(dtype), requirements="A").reshape(shape)


def read_into(target: Array, stream: Any) -> None:
    """Fill a vector of uint8, in pieces, as an archive's stream makes a copy of what it reads."""
    for start in range(0, target.size, _BYTES_PER_READ):
        piece = target[start : start + _BYTES_PER_READ]
        if stream.readinto(piece.data) != piece.size:
            raise FormatError("the file is cut short")
