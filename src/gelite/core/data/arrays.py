"""Other libraries' tensors as plain arrays."""

import reprlib
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, as_dtype
from gelite.core.errors import ArgumentTypeError


def as_array(name: str, value: Any) -> Array:
    """An array, a NumPy scalar or a DLPack object as a plain array, without copying."""
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentTypeError(f"{name} must not be a masked array: the mask would be lost")
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        if array.dtype.type.__module__ == "en_dtypes":  # which the vendor's scripts use
            return array.view(as_dtype(array.dtype.name))
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    if not hasattr(value, "__dlpack__"):
        raise ArgumentTypeError(f"{name} must be a tensor, got {reprlib.repr(value)}")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{name} cannot be read through DLPack: {error}") from None
