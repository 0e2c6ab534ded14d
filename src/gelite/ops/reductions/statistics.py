"""Norms, deviations and other reductions that do arithmetic around a sum."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    COMPLEXES,
    FLOATS,
    NUMBERS,
    Array,
    DType,
    compute_dtype,
    float16,
    float32,
    float64,
    is_integer,
)
from gelite.core.plan import widened
from gelite.core.rules import Ints, require_broadcasts_to
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import index_input
from gelite.ops.ports import attributes
from gelite.ops.reductions.reduce import named_axes, reduce_infer, reduced

_X = Input("x", FLOATS)
_KEEPDIM = Attr("keepdim", Kind.BOOL, False)
_KEEP_DIMS = Attr("keep_dims", Kind.BOOL, False)
_DIM = Attr("dim", Kind.INTS, ())
_CORRECTION = Attr("correction", Kind.INT, 1)
_LEAST_FLOAT16 = 1e-7
_INFINITE_ORDER = 2**31 - 1


def norm_order(p: float) -> float:
    return math.copysign(math.inf, p) if abs(p) >= _INFINITE_ORDER else p


def least_norm(epsilon: float, dtype: DType) -> float:
    return max(epsilon, _LEAST_FLOAT16) if dtype == float16 and epsilon > 0 else epsilon


def _norm_in_parts(x: Traced, *, p: float, axes: Ints, keepdim: bool, epsilon: float) -> Any:
    def fold(label: str, terms: Traced) -> Any:
        return op(label, terms, axes=named_axes(axes, x.rank), keep_dims=keepdim)

    order, least = norm_order(p), least_norm(epsilon, x.dtype)
    x = x.astype(compute_dtype(x.dtype))
    if math.isinf(order):
        norm = fold("ReduceMaxD" if order > 0 else "ReduceMinD", op.Abs(x))
    elif order == 0:
        norm = fold("ReduceSumD", op.NotEqual(x, 0).astype(x.dtype))
    else:  # the root would magnify the rounding of its own exponent
        total = fold("ReduceSumD", op.Pow(op.Abs(x), order)).astype(float64)
        norm = op.Pow(total, 1 / order).astype(x.dtype)
    return op.Maximum(norm, least)


@operator(
    "LpNormV2",
    inputs=[_X],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("p", Kind.FLOAT, 2.0, Check("not be NaN", lambda p: p == p)),
        Attr("axes", Kind.INTS, ()),
        _KEEPDIM,
        Attr("epsilon", Kind.FLOAT, 1e-12),
    ],
    infer=lambda x, axes, keepdim, **_: reduced(x, named_axes(axes, x.rank), keepdim),
    decompose=_norm_in_parts,
    widen=False,
    choices=["`epsilon` is the least result, in float16 at least 1e-7. Exports set it to 0."],
    grade=Grade.PEER,
)
def lp_norm(x: Array, *, p: float, axes: Ints, keepdim: bool, epsilon: float) -> Any:
    """`sum(|x| ** p) ** (1 / p)` over `axes`, by default all.

    A `p` of 0 counts the elements that are not 0. An infinite one, which exports write as the end
    of int32's range, gives the largest or the least magnitude.

    >>> ops.LpNormV2([[3.0, -4.0]], axes=[1])
    array([5.], dtype=float32)
    """
    order, over = norm_order(p), {"axis": named_axes(axes, x.ndim), "keepdims": keepdim}
    sizes: Any = np.abs(widened(x))
    if math.isinf(order):
        norm = sizes.max(initial=0, **over) if order > 0 else sizes.min(initial=np.inf, **over)
    else:
        norm = (sizes**order).sum(**over) ** (1 / order) if order else (sizes != 0).sum(**over)
    return np.maximum(norm, least_norm(epsilon, x.dtype))


def _log_sum_exp_infer(x: TensorSpec, axes: TensorSpec, **attrs: bool) -> TensorSpec:
    y = reduce_infer(x, axes, **attrs)
    return y.with_dtype(float32) if is_integer(x.dtype) else y


@composed(
    "ReduceLogSumExp",
    inputs=[Input("x", NUMBERS), index_input("axes")],
    outputs=[Output("y", (*FLOATS, *COMPLEXES), like="x", also=(float32,))],
    attrs=[_KEEP_DIMS, *attributes(noop_with_empty_axes=False)],
    infer=_log_sum_exp_infer,
    grade=Grade.PEER,
)
def log_sum_exp(x: Traced, axes: Traced, *, keep_dims: bool, **noop: bool) -> Any:
    """`log(sum(exp(x)))` over `axes`, without overflow. Integers give float32.

    No axes mean all, or with `noop_with_empty_axes` none.
    """
    x = x.astype(float32) if is_integer(x.dtype) else x
    peak = op.ReduceMax(x, axes, keep_dims=True, **noop)
    shift = op.SelectV2(op.IsFinite(peak), peak, 0)
    total = op.ReduceSum(op.Exp(x - shift), axes, keep_dims=keep_dims, **noop)
    return op.Log(total) + op.Reshape(shift, op.Shape(total))


def _mean_with_cast_infer(
    x: TensorSpec, axes: TensorSpec, *, dtype: DType | None, **attrs: bool
) -> TensorSpec:
    return reduce_infer(x, axes, **attrs).with_dtype(x.dtype if dtype is None else dtype)


@composed(
    "ReduceMeanWithCast",
    inputs=[Input("x", BASIC), index_input("axes")],
    outputs=[Output("y", NUMBERS)],
    attrs=[
        _KEEP_DIMS,
        Attr("noop_with_empty_axes", Kind.BOOL, True),
        Attr("dtype", Kind.TYPE, None, one_of(*NUMBERS)),
    ],
    infer=_mean_with_cast_infer,
    widen=False,
    grade=Grade.PEER,
)
def mean_with_cast(x: Traced, axes: Traced, *, dtype: DType | None, **attrs: bool) -> Any:
    """ReduceMean of `x` converted to `dtype`, by default its own."""
    return op.ReduceMean(x if dtype is None else x.astype(dtype), axes, **attrs)


def _variance(x: Traced, mean: Traced, dim: Ints, correction: int, keepdim: bool) -> Any:
    axes = named_axes(dim, x.rank, "dim")
    total = op.ReduceSumD(op.SquaredDifference(x, mean), axes=axes, keep_dims=keepdim)
    return total / max(math.prod(x.shape[axis] for axis in axes) - correction, 0)


_SPREAD: dict[str, Any] = {
    "inputs": [_X],
    "attrs": [_DIM, _CORRECTION, _KEEPDIM, Attr("is_mean_out", Kind.BOOL, True)],
    "infer": lambda x, dim, keepdim, **_: [reduced(x, named_axes(dim, x.rank, "dim"), keepdim)] * 2,
    "choices": ["`mean` is filled in, whatever `is_mean_out` says."],
    "grade": Grade.PEER,
}


def _std_with_mean_infer(
    x: TensorSpec, mean: TensorSpec, *, dim: Ints, keepdim: bool, **_: Any
) -> TensorSpec:
    require_broadcasts_to("mean", mean, x.shape, "x")
    return reduced(x, named_axes(dim, x.rank, "dim"), keepdim)


@composed(
    "ReduceStdWithMean",
    inputs=[_X, Input("mean", like="x")],
    outputs=[Output("y", like="x")],
    attrs=[
        _DIM,
        Attr("unbiased", Kind.BOOL, True),
        _KEEPDIM,
        Attr("invert", Kind.BOOL, False),
        Attr("epsilon", Kind.FLOAT, 0.001),
        _CORRECTION,
    ],
    infer=_std_with_mean_infer,
    choices=[
        "Without `unbiased`, a `correction` left at 1 is 0. Any other is obeyed.",
        "`epsilon` counts only with `invert`.",
    ],
    grade=Grade.PEER,
)
def std_with_mean(
    x: Traced,
    mean: Traced,
    *,
    dim: Ints,
    unbiased: bool,
    keepdim: bool,
    invert: bool,
    epsilon: float,
    correction: int,
) -> Any:
    """ReduceStdV2's `std` about a given `mean`, which broadcasts to `x`.

    With `invert`, the result is `1 / sqrt(std ** 2 + epsilon)`.
    """
    variance = _variance(x, mean, dim, int(unbiased) if correction == 1 else correction, keepdim)
    return op.Rsqrt(variance + epsilon) if invert else op.Sqrt(variance)


@composed(
    "ReduceVar",
    outputs=[Output("var", like="x"), Output("mean", like="x")],
    **_SPREAD,
)
def _variance_and_mean(
    x: Traced, *, dim: Ints, correction: int, keepdim: bool, is_mean_out: bool
) -> Any:
    """`sum((x - mean) ** 2) / (n - correction)` over `dim`, by default all, and the mean.

    Where `n` is at most `correction`, the divisor is 0, and so the result is inf or NaN.
    """
    mean = op.ReduceMeanD(x, axes=named_axes(dim, x.rank, "dim"), keep_dims=True)
    variance = _variance(x, mean, dim, correction, keepdim)
    return variance, op.Reshape(mean, op.Shape(variance))


@composed("ReduceStdV2", outputs=[Output("std", like="x"), Output("mean", like="x")], **_SPREAD)
def std_and_mean(x: Traced, **attrs: Any) -> Any:
    """The root of ReduceVar's variance, and the mean."""
    variance, mean = op.outputs("ReduceVar", x, **attrs)
    return op.Sqrt(variance), mean
