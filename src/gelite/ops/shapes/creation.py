"""Operators that make a tensor from a shape and a few numbers."""

import math
from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.domains import output_dims
from gelite.core.dtypes import (
    ALL,
    BASIC,
    FLOATS,
    INDICES,
    INTEGERS,
    Array,
    DType,
    compute_dtype,
    float32,
    int32,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.formula import fma
from gelite.core.operator import Grade
from gelite.core.registry import operator, variant
from gelite.core.rules import (
    ceil_div,
    normalize_axis,
    require_one_element,
    require_rank,
    require_shape,
    shape_from_value,
)
from gelite.core.schema import Input, Output
from gelite.core.sizes import array_of_sizes, opaque
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.elementwise.declaration import promoted
from gelite.ops.operands import constant_form, index_input, one_int

_Y = Output("y", like="x")
_RANGE_DTYPES = (*FLOATS, *INDICES)


def _shape_infer(x: TensorSpec, *, dtype: DType) -> TensorSpec:
    if any(dim > np.iinfo(dtype).max for dim in x.shape):
        raise ArgumentError(f"dtype must hold the dimensions {x.shape}, got {dtype.name}")
    return TensorSpec((x.rank,), dtype, array_of_sizes(x.shape, dtype) if x.known else None)


@operator(
    "Shape",
    inputs=[Input("x", ALL)],
    outputs=[Output("y", INDICES)],
    attrs=[Attr("dtype", Kind.TYPE, int32, one_of(*INDICES))],
    infer=_shape_infer,
    shape_only=True,
    widen=False,
    grade=Grade.PEER,
)
def shape_of(x: Array, *, dtype: DType) -> Array:
    """The dimensions of `x`, as a vector."""
    return np.array(x.shape, dtype)


@operator(
    "ZerosLike",
    inputs=[Input("x", BASIC)],
    outputs=[_Y],
    widen=False,
    shape_only=True,
    grade=Grade.PEER,
)
def zeros_like(x: Array) -> Array:
    """Zeros, with the shape and dtype of `x`."""
    return np.zeros(x.shape, x.dtype)


@operator(
    "OnesLike",
    inputs=[Input("x", BASIC)],
    outputs=[_Y],
    widen=False,
    shape_only=True,
    grade=Grade.PEER,
)
def ones_like(x: Array) -> Array:
    """Ones, with the shape and dtype of `x`."""
    return np.ones(x.shape, x.dtype)


def _fill_infer(dims: TensorSpec, value: TensorSpec) -> TensorSpec:
    require_rank("dims", dims, 0, 1)
    require_one_element("value", value)
    vector = TensorSpec(
        (dims.size,), dims.dtype, None if dims.value is None else dims.value.ravel()
    )
    return value.with_shape(shape_from_value("dims", vector))


@operator(
    "Fill",
    inputs=[index_input("dims", domain=output_dims()), Input("value", ALL)],
    outputs=[Output("y", like="value")],
    infer=_fill_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def fill(dims: Array, value: Array) -> Array:
    """A tensor of shape `dims` that is `value` everywhere. A scalar `dims` makes a vector."""
    return np.full(dims.ravel().tolist(), value.reshape(()))


constant_form("FillD", Attr("dims", Kind.INTS), of="Fill")


@variant(
    "Empty",
    of="Fill",
    inputs=[index_input("shape", domain=output_dims())],
    outputs=[Output("y", BASIC)],
    attrs=[Attr("dtype", Kind.TYPE, int32, one_of(*BASIC)), Attr("init", Kind.BOOL, False)],
    choices=["It holds zeros, whatever `init` says."],
)
def _empty(shape: TensorSpec, *, dtype: DType, init: bool) -> Any:
    """A tensor of `shape` and `dtype`, on whose contents a graph may rely only with `init`."""
    return [shape, np.zeros((), dtype)], {}


@opaque
def _range_length(start: Any, limit: Any, delta: Any, dtype: DType) -> int:
    got = f"got start {start}, limit {limit} and delta {delta}"
    if delta == 0 or not all(map(math.isfinite, (start, limit, delta))):
        raise ArgumentError(f"the bounds must be finite, and delta finite and not 0, {got}")
    if limit != start and (limit > start) != (delta > 0):
        raise ArgumentError(f"delta must lead from start towards limit, {got}")
    if is_integer(dtype):
        return ceil_div(limit - start, delta)
    # Rounded as in TensorFlow, so that float32 steps of 0.1 stop short of 0.3.
    rounded = compute_dtype(dtype).type
    with np.errstate(over="ignore"):
        steps = (rounded(limit) - rounded(start)) / rounded(delta)
    if not np.isfinite(steps):
        raise ArgumentError(f"the range is too long, {got}")
    return math.ceil(float(steps))


def _range_infer(start: TensorSpec, limit: TensorSpec, delta: TensorSpec) -> TensorSpec:
    specs = {"start": start, "limit": limit, "delta": delta}
    for name, spec in specs.items():
        require_one_element(name, spec)
    dtype = promoted(start.dtype, limit.dtype, delta.dtype)
    if start.value is None or limit.value is None or delta.value is None:
        return TensorSpec((UNKNOWN,), dtype)
    length = _range_length(start.value.item(), limit.value.item(), delta.value.item(), dtype)
    return TensorSpec((length,), dtype)


@operator(
    "Range",
    inputs=[
        Input("start", _RANGE_DTYPES, by_value=True),
        Input("limit", like="start", also=_RANGE_DTYPES, by_value=True),
        Input("delta", like="start", also=_RANGE_DTYPES, by_value=True),
    ],
    outputs=[Output("y", like="start", also=_RANGE_DTYPES)],
    infer=_range_infer,
    widen=False,
    grade=Grade.PEER,
)
def arange(start: Array, limit: Array, delta: Array) -> Any:
    """`start`, `start + delta`, and so on, stopping short of `limit`, in the widest input dtype.

    >>> ops.Range(5, 0, -2)
    array([5, 3, 1], dtype=int32)
    """
    dtype = promoted(start.dtype, limit.dtype, delta.dtype)
    length = _range_length(start.item(), limit.item(), delta.item(), dtype)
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
    outputs=[_Y],
    attrs=[Attr(name, Kind.FLOAT) for name in ("start", "limit", "delta")],
    infer=_range_d_infer,
    formula=lambda x, start, limit, delta: fma(x, delta, start),
    grade=Grade.DECIDED,
)
def arange_d(x: Array, *, start: float, limit: float, delta: float) -> Array:
    """Range by attributes: `start + x * delta`, where `x` holds 0, 1, 2... for each element."""
    return start + x * delta


def _one_hot_infer(
    x: TensorSpec, depth: TensorSpec, on_value: TensorSpec, off_value: TensorSpec, *, axis: int
) -> TensorSpec:
    require_one_element("on_value", on_value)
    require_one_element("off_value", off_value)
    place = normalize_axis(axis, x.rank + 1)
    classes = UNKNOWN
    if depth.value is not None and (classes := one_int("depth", depth)) < 0:
        raise ArgumentError(f"depth must be at least 0, got {classes}")
    return on_value.with_shape((*x.shape[:place], classes, *x.shape[place:]))


@operator(
    "OneHot",
    inputs=[
        Input("x", INTEGERS),
        index_input("depth"),
        Input("on_value", BASIC),
        Input("off_value", like="on_value"),
    ],
    outputs=[Output("y", like="on_value")],
    attrs=[Attr("axis", Kind.INT, -1)],
    infer=_one_hot_infer,
    widen=False,
    moves=True,
    grade=Grade.CONFIRMED,
)
def one_hot(x: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int) -> Array:
    """For each index in `x`, `depth` values along `axis`: `on_value` there, `off_value` elsewhere.

    An index outside [0, depth) gives only `off_value`.
    """
    hot = np.moveaxis(x[..., None] == np.arange(depth.item()), -1, axis)
    return np.where(hot, on_value.reshape(()), off_value.reshape(()))


constant_form("OneHotD", Attr("depth", Kind.INT), of="OneHot")
