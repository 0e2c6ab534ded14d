"""GE's Unique, and ONNX's, which works along an axis."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, REALS, Array, DType, bool_, int32, int64, string
from gelite.core.rules import normalize_axis, require_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import with_dim


def _unique_infer(x: TensorSpec, *, axis: int, sorted: bool) -> tuple[TensorSpec, ...]:
    axis, some = normalize_axis(axis, x.rank), TensorSpec([UNKNOWN], int64)
    y = x.with_shape(with_dim(x.shape, axis, UNKNOWN))
    return y, some, some.with_shape([x.shape[axis]]), some


@operator(
    "OnnxUnique",
    inputs=[Input("x", (*REALS, bool_, string))],
    outputs=[Output("y", like="x"), *(Output(x, (int64,)) for x in ("first", "inverse", "counts"))],
    attrs=[Attr("axis", Kind.INT, 0), Attr("sorted", Kind.BOOL, True)],
    infer=_unique_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def unique(x: Array, *, axis: int, sorted: bool) -> Any:
    """The distinct slices along `axis`, ascending or as they first occur; where each does so; which
    of them each slice of `x` is; and how often each occurs."""
    _, first, inverse, counts = np.unique(x, True, True, True, axis)
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return x.take(first, axis), first, inverse.ravel(), counts


def _distinct_infer(x: TensorSpec, *, out_idx: DType) -> tuple[TensorSpec, TensorSpec]:
    require_rank("x", x, 1)
    return x.with_shape([UNKNOWN]), x.with_dtype(out_idx)


@composed(
    "Unique",
    inputs=[Input("x", REALS)],
    outputs=[Output("y", like="x"), Output("idx", INDICES)],
    attrs=[Attr("out_idx", Kind.TYPE, int32, one_of(*INDICES))],
    infer=_distinct_infer,
    widen=False,
    grade=Grade.PEER,
)
def distinct(x: Traced, *, out_idx: DType) -> Any:
    """The distinct values of a vector, as they first occur, and each element's place among them.

    >>> ops.Unique([7, 3, 7]).idx
    array([0, 1, 0], dtype=int32)
    """
    y, _, inverse, _ = op.outputs("internal.OnnxUnique", x, sorted=False)
    return y, inverse
