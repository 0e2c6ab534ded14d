"""How large the values of a tensor are, and what rounding and a limited range do to them."""

import math

import numpy as np

from gelite.core.dtypes import Array, DType, computable, float_info, is_float, round_to
from gelite.core.plan import widened


def peak(array: Array) -> float:
    """The largest finite magnitude of a float tensor, and 0 for any other."""
    if not is_float(array.dtype):
        return 0.0
    wide = array if array.itemsize >= 4 else computable(array).astype(np.float32)
    if math.isfinite(largest := float(max(wide.max(initial=0), -wide.min(initial=0)))):
        return largest
    return float(np.abs(wide).max(initial=0, where=np.isfinite(wide)))


def nudged(array: Array, eps: float, rng: np.random.Generator) -> Array:
    """`array` with relative errors of up to `eps`. Counts and labels are exact, and stay so."""
    wide = widened(array)
    with np.errstate(all="ignore"):
        moved = round_to(wide * (1 + eps * rng.uniform(-1, 1, wide.shape)), array.dtype)
        return np.where(wide == np.rint(wide), array, moved)


def to_infinity(array: Array, dtype: DType) -> Array:
    """`array` with inf for what `dtype` cannot hold."""
    top = _top(array, dtype)
    with np.errstate(all="ignore"):
        return np.where(np.abs(array) > top, array * np.inf, array).astype(array.dtype)


def saturated(array: Array, dtype: DType) -> Array:
    """`array` with the largest value of `dtype` for what is beyond it, and 0 for NaN."""
    top = _top(array, dtype)
    return np.where(np.isnan(array), 0, np.clip(array, -top, top)).astype(array.dtype)


def _top(array: Array, dtype: DType) -> float:
    return min(float(float_info(each).max) for each in (array.dtype, dtype))
