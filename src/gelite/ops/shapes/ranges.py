"""Evenly spaced values."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import counting
from gelite.core.declaration.formula import fma
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    FLOATS,
    HALVES,
    INDICES,
    Array,
    DType,
    compute_dtype,
    float32,
    float64,
    int8,
    int16,
    is_integer,
    promoted,
    uint8,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    ceil_div,
    require_one_element,
    require_rank,
    require_shape,
)
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import index_input, one_count
from gelite.ops.ports import attributes

_RANGE_DTYPES = (*FLOATS, *INDICES)


@opaque
def _range_length(start: Any, limit: Any, delta: Any, dtype: DType, is_closed: bool = False) -> int:
    got = f"got start {start}, limit {limit} and delta {delta}"
    if delta == 0 or not all(map(math.isfinite, (start, limit, delta))):
        raise ArgumentError(f"the bounds must be finite, and delta finite and not 0, {got}")
    if limit != start and (limit > start) != (delta > 0):
        raise ArgumentError(f"delta must lead from start towards limit, {got}")
    if is_integer(dtype):
        return (limit - start) // delta + 1 if is_closed else ceil_div(limit - start, delta)
    # Rounded as in TensorFlow, so that float32 steps of 0.1 stop short of 0.3.
    rounded = compute_dtype(dtype).type
    with np.errstate(over="ignore"):
        steps = (rounded(limit) - rounded(start)) / rounded(delta)
    if not np.isfinite(steps):
        raise ArgumentError(f"the range is too long, {got}")
    return math.floor(float(steps)) + 1 if is_closed else math.ceil(float(steps))


def _range_infer(
    start: TensorSpec, limit: TensorSpec, delta: TensorSpec, *, is_closed: bool
) -> TensorSpec:
    specs = {"start": start, "limit": limit, "delta": delta}
    for name, spec in specs.items():
        require_one_element(name, spec)
    dtype = promoted(start.dtype, limit.dtype, delta.dtype)
    if start.value is None or limit.value is None or delta.value is None:
        return TensorSpec((UNKNOWN,), dtype)
    length = _range_length(
        start.value.item(), limit.value.item(), delta.value.item(), dtype, is_closed
    )
    return TensorSpec((length,), dtype)


@operator(
    "Range",
    inputs=[
        Input("start", _RANGE_DTYPES, by_value=True),
        Input("limit", like="start", also=_RANGE_DTYPES, by_value=True),
        Input("delta", like="start", also=_RANGE_DTYPES, by_value=True),
    ],
    outputs=[Output("y", like="start", also=_RANGE_DTYPES)],
    attrs=attributes(is_closed=False),
    infer=_range_infer,
    widen=False,
    grade=Grade.PEER,
)
def arange(start: Array, limit: Array, delta: Array, *, is_closed: bool) -> Any:
    """`start`, `start + delta`, and so on, stopping short of `limit`, in the widest input dtype.

    With `is_closed`, a step that lands on `limit` is included.

    >>> ops.Range(5, 0, -2)
    array([5, 3, 1], dtype=int32)
    """
    dtype = promoted(start.dtype, limit.dtype, delta.dtype)
    length = _range_length(start.item(), limit.item(), delta.item(), dtype, is_closed)
    return (
        start.item() + np.arange(length, dtype=int if is_integer(dtype) else float) * delta.item()
    )


def _range_d_infer(x: TensorSpec, *, start: float, limit: float, delta: float) -> TensorSpec:
    shape = (_range_length(start, limit, delta, float32),)
    require_shape("x", x, shape, "the length of the range")
    return x.with_shape(shape)


@operator(
    "RangeD",
    inputs=[Input("x", _RANGE_DTYPES)],
    outputs=[Output("y", like="x")],
    attrs=[Attr(name, Kind.FLOAT) for name in ("start", "limit", "delta")],
    infer=_range_d_infer,
    formula=lambda x, start, limit, delta: fma(x, delta, start),
    grade=Grade.DECIDED,
)
def arange_d(x: Array, *, start: float, limit: float, delta: float) -> Array:
    """Range by attributes: `start + x * delta`, where `x` holds 0, 1, 2... for each element."""
    return start + x * delta


def _point_count(start: TensorSpec, stop: TensorSpec, num: TensorSpec) -> int:
    for name, spec in {"start": start, "stop": stop, "num": num}.items():
        require_rank(name, spec, 0, 1)
        require_one_element(name, spec)
    return one_count("num", num, least=1)


def _spacing_dtype(dtype: DType) -> DType:
    return float32 if is_integer(dtype) else dtype


def _spaced(indices: Array, start: Array, stop: Array) -> Array:
    first, last = (end.reshape(()).astype(indices.dtype) for end in (start, stop))
    intervals = indices.dtype.type(len(indices) - 1)
    points: Array = indices * ((last - first) / intervals if intervals else intervals) + first
    return points


def _lin_space_infer(start: TensorSpec, stop: TensorSpec, num: TensorSpec) -> TensorSpec:
    return TensorSpec((_point_count(start, stop, num),), _spacing_dtype(start.dtype))


@operator(
    "LinSpace",
    inputs=[
        Input("start", (float32, float64, *INDICES, *HALVES, int8, uint8, int16)),
        Input("stop", like="start"),
        index_input("num", domain=lambda s: np.prod(s.output(), keepdims=True)),
    ],
    outputs=[Output("output", (float32, float64, *HALVES))],
    infer=_lin_space_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "Values follow the AI CPU kernel. The AI Core kernel of Ascend 950 counts the second half "
        "back from `stop`, so its last bits can differ.",
        "Integer ends, which exported graphs hold, give float32.",
        "16-bit ends, which the vendor's test cases hold, are spaced in float32 and rounded once.",
    ],
)
def lin_space(start: Array, stop: Array, num: Array) -> Array:
    """`num` evenly spaced values: `start + i * (stop - start) / (num - 1)`.

    Each operation rounds to the output's dtype, as in TensorFlow. The first value is exactly
    `start`, and the last of several is exactly `stop`.

    >>> ops.LinSpace(0.0, 1.0, 5)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    wide = compute_dtype(_spacing_dtype(start.dtype))
    points = _spaced(np.arange(num.item()).astype(wide), start, stop)
    points[-1:] = stop
    points[:1] = start
    return points


def _lin_space_d_infer(
    assist: TensorSpec, start: TensorSpec, stop: TensorSpec, num: TensorSpec
) -> TensorSpec:
    count = _point_count(start, stop, num)
    require_shape("assist", assist, (count,), "num")
    return assist.with_shape((max(count, assist.size),))


@operator(
    "LinSpaceD",
    inputs=[
        Input("assist", (float32,), domain=counting),
        Input("start", like="assist"),
        Input("stop", like="assist"),
        index_input("num", domain=lambda s: np.array(s.dim("assist", 0))),
    ],
    outputs=[Output("output", like="assist")],
    infer=_lin_space_d_infer,
    widen=False,
    choices=["`assist` must have `num` elements.", "With `num` = 1 the step is 0."],
    grade=Grade.PEER,
)
def lin_space_d(assist: Array, start: Array, stop: Array, num: Array) -> Array:
    """`assist * (stop - start) / (num - 1) + start`, where `assist` normally holds 0, 1, 2...

    Unlike LinSpace, it does not force the last value to `stop`.
    """
    return _spaced(assist, start, stop)
