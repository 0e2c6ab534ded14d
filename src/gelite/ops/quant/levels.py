"""The last step of every quantiser: from float32 to the levels of a narrow type."""

from functools import cache

import ml_dtypes
import numpy as np

from gelite.core.data import nibbles
from gelite.core.declaration.attributes import dtype_attr
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    FLOAT4S,
    FLOAT8S,
    Array,
    DType,
    as_dtype,
    computable,
    float32,
    float_info,
    int4,
    int8,
    is_integer,
    round_to,
    uint8,
)
from gelite.core.rules import require_broadcasts_to
from gelite.core.tracing import Traced, op
from gelite.ops.parts import reshaped
from gelite.ops.ports import choice, outputs_of

LEVELS = (int8, int4, *FLOAT8S, *FLOAT4S)
BYTE_LEVELS = (int8, *FLOAT8S)
ROUND_MODE = choice("round_mode", "rint", "round", "floor")
NARROWING = (
    "Each step rounds to float32. The result saturates, and NaN becomes 0. A narrow float is not "
    "rounded to an integer first, and hifloat8 always takes ties away from zero."
)


def level_range(dtype: DType) -> tuple[float, float]:
    info = ml_dtypes.iinfo(dtype) if is_integer(dtype) else float_info(dtype)
    return float(info.min if is_integer(dtype) else -info.max), float(info.max)


@cache
def ladder(dtype: DType) -> Array:
    """Every finite value, in order."""
    codes = np.arange(2 ** nibbles.bit_width(dtype), dtype=uint8)
    values = computable(codes.view(dtype)).astype(float32)
    return np.unique(values[np.isfinite(values)])


@operator(
    "Narrow",
    inputs=[Input("x", (float32,))],
    outputs=outputs_of("y", *LEVELS, typed_by="dst_type"),
    attrs=[dtype_attr("dst_type", *LEVELS), ROUND_MODE],
    infer=lambda x, dst_type, **_: x.with_dtype(as_dtype(dst_type)),
    widen=False,
    generation=Generation.INTERNAL,
    grade=Grade.CONFIRMED,
)
def narrow(x: Array, *, dst_type: int, round_mode: str) -> Array:
    """`x` held to the range of a narrow type and rounded to it, with 0 for NaN.

    "rint" takes ties to even, "round" takes them away from zero, and "floor" rounds down.
    """
    dtype = as_dtype(dst_type)
    x = np.clip(np.where(np.isnan(x), np.float32(0), x), *level_range(dtype))
    if round_mode == "floor":
        x = np.copysign(ladder(dtype)[np.searchsorted(ladder(dtype), x, side="right") - 1], x)
    elif round_mode == "round":
        sizes = ladder(dtype)[ladder(dtype) >= 0]
        sizes = np.append(sizes, sizes[-1] + 1) if is_integer(dtype) else sizes  # for the least
        nearest = np.searchsorted((sizes[:-1] + sizes[1:]) / 2, np.abs(x), side="right")
        x = np.copysign(sizes[nearest], x)
    return round_to(np.rint(x).astype(int8) if is_integer(dtype) else x, dtype)


def narrowed(x: Traced, dst_type: int, round_mode: str = "rint") -> Traced:
    if is_integer(dtype := as_dtype(dst_type)) and round_mode != "round":
        return (op.Floor(x) if round_mode == "floor" else op.Round(x)).astype(dtype)  # these fuse
    return op("internal.Narrow", x, dst_type=dst_type, round_mode=round_mode)


def by_rows(
    x: Traced, dst_type: int, round_mode: str = "rint", axes: int = 1
) -> tuple[Traced, Traced]:
    """The levels, and the scales that bring each row's peak to the highest. A row has the last
    `axes` axes."""
    peaks = op.Maximum(op.ReduceMax(op.Abs(x), list(range(-axes, 0)), keep_dims=True), 0)
    scale = peaks / level_range(as_dtype(dst_type))[1]
    return narrowed(x / scale, dst_type, round_mode), reshaped(scale, *x.shape[: x.rank - axes])


def spread(name: str, values: Traced, x: Traced) -> Traced:
    """A parameter in float32 that has one element, or broadcasts to `x`."""
    if values.spec.size == 1:
        return reshaped(values).astype(float32)
    require_broadcasts_to(name, values.spec, x.dims, "the data")
    return values.astype(float32)
