"""Seeded data for one input: msopst's distributions, kept within what the operator allows."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from gelite.core.declaration.domains import POSITIVE, Bounds
from gelite.core.dtypes import (
    Array,
    DType,
    computable,
    float8_e8m0,
    is_complex,
    is_float,
    is_integer,
    round_to,
)
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import Shape
from gelite.formats.cases.case import MSOPST_RANGE, CaseTensor, KitRange, Range
from gelite.verify.goldens.kit_values import draw_listed, uniform

_USUAL_FLOATS: Range = (-1.0, 1.0)
_USUAL_INTEGERS: Range = (-100, 100)


def draw(
    operand: CaseTensor,
    shape: Shape,
    bounds: Bounds | None,
    rng: np.random.Generator,
    note: Callable[[str], None],
) -> Array:
    dtype, asked = operand.dtype, operand.range
    whole = is_integer(dtype) or bool(bounds and bounds.whole)
    bounds = bounds or (POSITIVE if dtype == float8_e8m0 else None)
    usual = bounds.usual if bounds else _USUAL_INTEGERS if whole else _USUAL_FLOATS
    if isinstance(asked, KitRange) and (asked.stated or not bounds):
        values = draw_listed(asked.listed, shape, dtype, rng)
        values = round_to(np.trunc(values), dtype) if whole and is_float(dtype) else values
    elif dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    # msopst's templates put their range on every input, where it makes all labels 0.
    elif not isinstance(asked, tuple) or (whole and bounds and asked == MSOPST_RANGE):
        return _usual(usual, shape, dtype, whole, rng)
    else:
        with np.errstate(all="ignore"):
            values = _distributed(operand.distribution, *asked, shape, rng)
            if is_complex(dtype):
                values = values + 1j * _distributed(operand.distribution, *asked, shape, rng)
        values = _narrowed(np.trunc(values) if whole else values, dtype)
    if bounds and not is_complex(dtype):
        low, high = bounds.valid
        wide = computable(values).astype(np.float64)
        if (invalid := ((wide < low) | (wide > high)) & ~np.isin(wide, bounds.also)).any():
            note(f"{invalid.sum()} values outside [{low:g}, {high:g}] were drawn again")
            values = np.where(invalid, _usual(usual, shape, dtype, whole, rng), values)
    if isinstance(asked, tuple) and values.size > 1 and not computable(values).any():
        note(f"the range {list(asked)} gives only zeros in {dtype.name}")
    return values


def given(values: Array, dtype: DType) -> Array:
    """Data from a case as `dtype`, which may round floats but must hold whole numbers exactly."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind in "SU" or (is_complex(values.dtype) and not is_complex(dtype)):
        raise ArgumentError(f"the value must be {dtype.name}, got {values.dtype.name}")
    narrowed = round_to(values, dtype)
    if is_integer(dtype) or dtype.kind == "b":
        lost = narrowed != values
    else:
        lost = np.isfinite(computable(values)) & ~np.isfinite(computable(narrowed))
    if lost.any():
        raise ArgumentError(f"the value must fit {dtype.name}, got {values[lost].flat[0]}")
    return narrowed


def _usual(
    bounds: Range, shape: Shape, dtype: DType, whole: bool, rng: np.random.Generator
) -> Array:
    low, high = bounds
    if whole:
        low = max(low, 0) if dtype.kind == "u" else low
        return _narrowed(np.floor(uniform(low, high + 1, shape, rng)), dtype)
    values = uniform(low, high, shape, rng)
    if is_complex(dtype):
        values = values + 1j * uniform(low, high, shape, rng)
    return round_to(values, dtype)


def _narrowed(values: Array, dtype: DType) -> Array:
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        top = float(limits.max) if limits.bits < 64 else math.nextafter(limits.max, 0)
        values = np.clip(np.nan_to_num(values), limits.min, top)
    return round_to(values, dtype)


def _distributed(name: str, a: float, b: float, shape: Shape, rng: np.random.Generator) -> Array:
    if not (math.isfinite(a) and math.isfinite(b)):
        return np.asarray(rng.choice([a, b], shape))  # how a case asks for NaN or inf
    scale = abs(b) + 1e-4
    match name:
        case "normal":
            return np.asarray(rng.normal(a, scale, shape))
        case "laplace":
            return np.asarray(rng.laplace(a, scale, shape))
        case "beta":
            return np.asarray(rng.beta(abs(a) + 1e-4, scale, shape))
    if a > b:
        raise ArgumentError(f"a range must not end below its start, got [{a}, {b}]")
    if name == "triangular":
        return np.asarray(a + (b - a) * rng.triangular(0, rng.random(), 1, shape))
    values = uniform(a, b, shape, rng)
    match name:
        case "relu":
            return np.asarray(np.maximum(values, 0))
        case "sigmoid":
            return np.asarray(1 / (1 + np.exp(-values)))
        case "tanh":
            return np.asarray(np.tanh(values))
        case "softmax":
            powers = np.exp(values - values.max(initial=a))
            return np.asarray(powers / powers.sum())
    return values
