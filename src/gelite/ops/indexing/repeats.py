"""Repeating each slice along an axis, and merging the slices that repeat."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    FLOATS,
    INDICES,
    STORED,
    Array,
    DType,
    int32,
    int64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    normalize_axis,
    require_shape,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec, element_count
from gelite.core.tracing import Traced, op
from gelite.ops.operands import index_input, int_list, with_dim
from gelite.ops.parts import filled
from gelite.ops.ports import attributes, outputs_like, outputs_of
from gelite.ops.quant.groups import random_ends

_FLATTENED = 1000  # the vendor's way to give no axis


def _repeats(s: Situation, repeated: int, single: int) -> Array:
    count = math.prod(s.shape)
    if count == 1:
        return np.array(repeated // max(single, 1))
    return np.diff(random_ends(s.rng, count, repeated), prepend=0)


def _axis_of(axis: int, rank: int) -> int:
    return axis % rank if axis == _FLATTENED and rank else normalize_axis(axis, rank)


def _repeats_for_output(s: Situation) -> Array:
    axis = _axis_of(s.integer("axis", _FLATTENED), len(s.shapes["x"]))
    return _repeats(s, s.output()[axis], s.dim("x", axis))


def _repeat_counts(repeats: TensorSpec) -> Ints:
    if min(counts := int_list("repeats", repeats), default=0) < 0:
        raise ArgumentError(f"repeats must not be negative, got {min(counts)}")
    return counts


def _repeat_infer(x: TensorSpec, repeats: TensorSpec, *, axis: int) -> TensorSpec:
    axis, counts = _axis_of(axis, x.rank), _repeat_counts(repeats)
    if len(counts) == 1:
        return x.with_shape(with_dim(x.shape, axis, element_count((x.shape[axis], *counts))))
    require_shape("repeats", repeats, (x.shape[axis],), f"axis {axis} of x")
    return x.with_shape(with_dim(x.shape, axis, sum(counts)))


@operator(
    "RepeatInterleave",
    inputs=[Input("x", STORED), index_input("repeats", domain=_repeats_for_output)],
    outputs=outputs_like("y", "x"),
    attrs=attributes(axis=_FLATTENED),
    infer=_repeat_infer,
    widen=False,
    choices=["As in the vendor's script, the default `axis` is taken modulo the rank."],
    grade=Grade.PEER,
)
def _repeat(x: Array, repeats: Array, *, axis: int) -> Array:
    """Each slice along `axis`, `repeats` times: one count for all, or one for each."""
    return np.repeat(x, repeats, axis % x.ndim)


def _repeats_for_gradient(s: Situation) -> Array:
    axis = normalize_axis(s.integer("axis", -1), len(s.shapes["y_grad"]))
    return _repeats(s, s.dim("y_grad", axis), s.output()[axis])


@composed(
    "RepeatInterleaveGrad",
    inputs=[Input("y_grad", FLOATS), index_input("repeats", domain=_repeats_for_gradient)],
    outputs=outputs_like("x_grad", "y_grad"),
    attrs=attributes(axis=-1),
    grade=Grade.CONFIRMED,
)
def _repeat_gradient(grad: Traced, repeats: Traced, *, axis: int) -> Traced:
    """The sums of the runs along `axis` whose lengths are `repeats`, or all its one element."""
    axis, counts = normalize_axis(axis, grad.rank), _repeat_counts(repeats.spec)
    size = grad.shape[axis]
    counts *= size // counts[0] if len(counts) == 1 and counts[0] else 1
    if sum(counts) != size:
        raise ArgumentError(f"repeats must cover the {size} slices of y_grad, got {sum(counts)}")
    zeros = filled(with_dim(grad.shape, axis, len(counts)), 0, grad.dtype)
    return op.InplaceIndexAdd(zeros, np.repeat(np.arange(len(counts)), counts), grad, axis=axis)


def _runs_infer(x: TensorSpec, *, axis: int, out_idx: DType, **_: bool) -> list[TensorSpec]:
    counts = TensorSpec([UNKNOWN], out_idx)
    if axis == _FLATTENED:
        return [x.with_shape([UNKNOWN]), x.with_dtype(out_idx), counts]
    axis = normalize_axis(axis, x.rank)
    return [
        x.with_shape(with_dim(x.shape, axis, UNKNOWN)),
        counts.with_shape([x.shape[axis]]),
        counts,
    ]


@operator(
    "UniqueConsecutive",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", like="x"), *outputs_of("idx count", int64, int32, typed_by="out_idx")],
    attrs=[
        *attributes(return_idx=False, return_counts=False, axis=_FLATTENED),
        Attr("out_idx", Kind.TYPE, int64, one_of(*INDICES)),
    ],
    infer=_runs_infer,
    widen=False,
    choices=["`idx` and `count` are filled in, whether or not they are asked for."],
    grade=Grade.PEER,
)
def _runs(x: Array, *, axis: int, **_: Any) -> tuple[Array, ...]:
    """One of each run of equal slices along `axis`, each slice's run, and each run's length.

    The default `axis` stands for the flattened `x`.
    """
    along, rows = (0, x.reshape(-1)) if axis == _FLATTENED else (axis, np.moveaxis(x, axis, 0))
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    firsts, runs = np.flatnonzero(starts), starts.cumsum() - 1
    runs = runs.reshape(x.shape) if axis == _FLATTENED else runs
    return np.moveaxis(rows[firsts], 0, along), runs, np.diff(firsts, append=len(rows))
