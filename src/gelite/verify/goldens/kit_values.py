"""Seeded data for a range of ops-test-kit: uniform, with every value that it lists planted."""

import math

import ml_dtypes
import numpy as np

from gelite.core.dtypes import (
    Array,
    DType,
    as_dtype,
    float8_e8m0,
    float_info,
    is_complex,
    is_float,
    is_integer,
    round_to,
)
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import Shape

_PLANTED_SHARE = 4  # the listed values fill one element in so many
_NEARLY = 0.99  # files write float32's limit as 3.4e38


def draw_listed(
    listed: tuple[float, ...], shape: Shape, dtype: DType, rng: np.random.Generator
) -> Array:
    """The first two of `listed` are the ends."""
    size = math.prod(shape)
    if is_complex(dtype):
        part = as_dtype(float_info(dtype).dtype)
        parts = [draw_listed(listed, (size,), part, rng) for _ in range(2)]
        return np.stack(parts, axis=-1).view(dtype).reshape(shape)
    if dtype.kind == "b":
        low, high = sorted(listed[:2])
        planted = np.array([*listed, *[0] * (low < 0 < high)], np.float64) != 0
        values = rng.choice(np.unique(planted), size)
    elif is_integer(dtype):
        values, planted = _integers(listed, size, dtype, rng)
    elif is_float(dtype):
        values, planted = _floats(listed, size, dtype, rng)
    else:
        raise ArgumentError(f"{dtype.name} elements cannot be drawn from a range")
    count = min(size, max(size // _PLANTED_SHARE, planted.size))
    values[rng.choice(size, count, replace=False)] = np.resize(rng.permutation(planted), count)
    return np.asarray(values).reshape(shape)


def uniform(a: float, b: float, shape: Shape, rng: np.random.Generator) -> Array:
    share = np.asarray(rng.random(shape))
    return np.asarray(a + (b / 2 - a / 2) * share + (b / 2 - a / 2) * share)  # b - a may overflow


def _integers(
    listed: tuple[float, ...], size: int, dtype: DType, rng: np.random.Generator
) -> tuple[Array, Array]:
    limits, wide = ml_dtypes.iinfo(dtype), np.uint64 if dtype.kind == "u" else np.int64
    held = [int(_clipped(value, limits.min, limits.max)) for value in listed]
    values = rng.integers(min(held[:2]), max(held[:2]), size, wide, endpoint=True)
    return values.astype(dtype), np.array(held, wide).astype(dtype)


def _floats(
    listed: tuple[float, ...], size: int, dtype: DType, rng: np.random.Generator
) -> tuple[Array, Array]:
    info = float_info(dtype)
    top = float(info.max)
    if dtype == float8_e8m0:  # which has only powers of two
        listed = tuple(max(x, 2.0**-8) for x in listed)
    low, high = sorted(_clipped(end, -top, top) for end in listed[:2])
    if min(-low, high) >= _NEARLY * top:  # uniform values would all be huge
        exponents = rng.uniform(math.log2(info.smallest_normal), math.log2(_NEARLY * top), size)
        values = np.exp2(exponents) * rng.choice([-1, 1], size)
    else:
        values = uniform(low, high, (size,), rng)
    planted = [_clipped(x, -top, top) if math.isfinite(x) else x for x in listed]
    return round_to(values, dtype), round_to(np.array(planted, np.float64), dtype)


def _clipped(value: float, low: float, high: float) -> float:
    return 0 if math.isnan(value) else min(max(value, low), high)
