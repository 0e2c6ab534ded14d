"""Sums of squares, counts and other reductions that are a step or two around a plain one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, above, at_least, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import NOT_NEGATIVE, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    Array,
    as_dtype,
    bool_,
    compute_dtype,
    float32,
    int8,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from gelite.core.rules import (
    Ints,
    broadcast_shape,
    like_first,
    normalize_axis,
    require_min_rank,
    require_rank,
    require_shape,
)
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.elementwise.declaration import EXACT
from gelite.ops.indexing.indices import require_indexable
from gelite.ops.operands import as_input, with_dim
from gelite.ops.parts import require_alike, reshaped, sliced, summed
from gelite.ops.ports import alike, attributes, choice, outputs_like, outputs_of
from gelite.ops.reductions.statistics import least_norm, lp_norm, norm_order
from gelite.ops.shapes.diagonals import diagonal_of

_X, _Y = Input("x", FLOATS), outputs_like("y", "x")


@composed(
    "SquareSumV1",
    inputs=[_X],
    outputs=_Y,
    attrs=attributes(axis=tuple, keep_dims=False, noop_with_empty_axes=False),
    grade=Grade.CONFIRMED,
)
def _square_sum(x: Traced, *, axis: Ints, **attrs: bool) -> Traced:
    """ReduceSum of `x ** 2`. By default, an empty `axis` means all."""
    return op.ReduceSum(x * x, as_input("axis", axis), **attrs)


@composed(
    "SquareSumAll",
    inputs=alike("x1 x2", FLOATS),
    outputs=outputs_like("y1 y2", "x1"),
    grade=Grade.CONFIRMED,
)
def _square_sums(x1: Traced, x2: Traced) -> Any:
    """`sum(x1 ** 2)` and `sum(x2 ** 2)`."""
    return summed(x1 * x1), summed(x2 * x2)


@composed(
    "LpNormUpdate",
    inputs=[replace(_X, domain=with_edge(NOT_NEGATIVE))],
    outputs=_Y,
    attrs=attributes(p=2, epsilon=1e-12),
    widen=False,
    choices=["A `p` of 0, whose norm is a count, takes no root either."],
    grade=Grade.CONFIRMED,
)
def _norm_from_sum(x: Traced, *, p: int, epsilon: float) -> Traced:
    """The last step of a norm: `max(max(x, 0) ** (1 / p), epsilon)`.

    A `p` of 1, or at either end of int32's range, takes no root. In float16, a positive `epsilon`
    is at least 1e-7.
    """
    wide = x.astype(compute_dtype(x.dtype))
    if p not in (0, 1) and math.isfinite(norm_order(p)):
        wide = op.Sqrt(op.Relu(wide)) if p == 2 else op.Pow(op.Relu(wide), 1 / p)
    return op.Maximum(wide, least_norm(epsilon, x.dtype)).astype(x.dtype)


@composed(
    "GlobalLpPool",
    inputs=[_X],
    outputs=_Y,
    attrs=[Attr("p", Kind.FLOAT, 2.0, above(0))],
    layout="NCHW",
    grade=Grade.CONFIRMED,
)
def _global_norm(x: Traced, *, p: float) -> Traced:
    """The norm of order `p` over all axes after the first two, which stay with size 1."""
    require_min_rank("x", x.spec, 3)
    return op.LpNormV2(x, p=p, axes=range(2, x.rank), keepdim=True, epsilon=0)


@composed(
    "BiasAddGrad",
    inputs=[Input("x", NUMBERS)],
    outputs=_Y,
    attrs=[choice("data_format", "NHWC", "NCHW")],
    grade=Grade.PEER,
)
def _bias_gradient(x: Traced, *, data_format: str) -> Traced:
    """The sum over all axes but that of the channels, which is the last or for NCHW axis 1."""
    require_min_rank("x", x.spec, 2)
    return summed(x, with_dim(tuple(range(x.rank)), 1 if data_format == "NCHW" else x.rank - 1))


def _trace_infer(x: TensorSpec) -> TensorSpec:
    require_rank("x", x, 2)
    exact = uint64 if x.dtype in (uint16, uint32, uint64) else int64
    return TensorSpec((), exact if x.dtype in EXACT else x.dtype)


@composed(
    "Trace",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", like="x", also=(int64, uint64))],
    infer=_trace_infer,
    grade=Grade.PEER,
)
def _trace(x: Traced) -> Traced:
    """The sum of a matrix's main diagonal. Integers give int64, or uint64 if wide and unsigned."""
    return summed(diagonal_of(x).astype(_trace_infer(x.spec).dtype))


@composed(
    "TensorEqual",
    inputs=alike("input_x input_y", BASIC),
    outputs=outputs_of("output_z", bool_),
    widen=False,
    grade=Grade.PEER,
)
def _tensor_equal(x: Traced, y: Traced) -> Traced:
    """Whether two tensors have the same shape and equal elements, with the shape [1]."""
    if x.shape != y.shape:
        return constant([False])
    return op.ReduceAll(reshaped(op.Equal(x, y), -1), [0], keep_dims=True)


@composed(
    "DataCompare",
    inputs=alike("x1 x2", (*DEVICE_FLOATS, int32, int8, uint8)),
    outputs=outputs_of("num", float32),
    attrs=attributes(atol=1e-5, rtol=1e-3),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _count_differences(x1: Traced, x2: Traced, *, atol: float, rtol: float) -> Traced:
    """How often `|x1 - x2| > atol + rtol * |x2|` in float32, which never holds for NaN."""
    require_alike(x1=x1, x2=x2)
    x1, x2 = x1.astype(float32), x2.astype(float32)
    differs = op.Abs(x1 - x2) > op.Abs(x2) * rtol + atol
    return summed(differs.astype(int32)).astype(float32)


@composed(
    "AdjacentDifference",
    inputs=[Input("x", REALS)],
    outputs=outputs_of("y", *INDICES, typed_by="y_dtype"),
    attrs=[dtype_attr("y_dtype", *INDICES)],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _changes(x: Traced, *, y_dtype: int) -> Traced:
    """1 where an element differs from the one before it in row-major order, and otherwise 0."""
    flat, size = reshaped(x, -1), math.prod(x.shape)
    changed = op.NotEqual(sliced(flat, 0, 1, size), sliced(flat, 0, 0, -1))
    return reshaped(op.PadV3(changed, [min(size, 1), 0]), *x.shape).astype(as_dtype(y_dtype))


def _running_minimum_infer(x: TensorSpec, *, axis: int) -> tuple[TensorSpec, TensorSpec]:
    require_indexable("x", (x.shape[normalize_axis(axis, x.rank)],), int32)
    return like_first(x), x.with_dtype(int32)


@operator(
    "Cummin",
    inputs=[Input("x", REALS)],
    outputs=[*_Y, Output("argmin", (int32,))],
    attrs=attributes(axis=-1),
    infer=_running_minimum_infer,
    grade=Grade.PEER,
)
def _running_minimum(x: Array, *, axis: int) -> tuple[Array, Array]:
    """The least element so far along `axis`, and its place. The last of equals wins, as does
    NaN."""
    rows = np.moveaxis(x, axis, -1)
    least = np.minimum.accumulate(rows, -1)
    places = np.where((rows == least) | (rows != rows), np.arange(rows.shape[-1]), 0)
    return np.moveaxis(least, -1, axis), np.moveaxis(np.maximum.accumulate(places, -1), -1, axis)


_ORDER = Attr("p", Kind.FLOAT, 2.0, at_least(0))


def _distances_infer(x1: TensorSpec, x2: TensorSpec, *, p: float) -> TensorSpec:
    require_min_rank("x1", x1, 2)
    require_min_rank("x2", x2, 2)
    require_shape("x2", x2, (*x2.shape[:-1], x1.shape[-1]), "the last axis of x1")
    return x1.with_shape(
        (*broadcast_shape(x1=x1.shape[:-2], x2=x2.shape[:-2]), x1.shape[-2], x2.shape[-2])
    )


@operator(
    "Cdist",
    inputs=alike("x1 x2", FLOATS),
    outputs=outputs_like("y", "x1"),
    attrs=[_ORDER],
    infer=_distances_infer,
    grade=Grade.PEER,
)
def _distances(x1: Array, x2: Array, *, p: float) -> Array:
    """The norm of order `p` of each row of `x1` minus each row of `x2`. The batch axes
    broadcast."""
    y = np.zeros(_distances_infer(TensorSpec.of(x1), TensorSpec.of(x2), p=p).shape)
    for row in range(x1.shape[-2]):
        y[..., row, :] = lp_norm(
            x1[..., row, None, :] - x2, p=p, axes=(-1,), keepdim=False, epsilon=0
        )
    return y


@composed("Pdist", inputs=[_X], outputs=_Y, attrs=[_ORDER], grade=Grade.PEER)
def _pair_distances(x: Traced, *, p: float) -> Traced:
    """Cdist of a matrix with itself, above the diagonal and row by row."""
    require_rank("x", x.spec, 2)
    above = np.flatnonzero(~np.tri(x.shape[0], dtype=bool))
    return op.GatherV2(reshaped(op.Cdist(x, x, p=p), -1), above, 0)
