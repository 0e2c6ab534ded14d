"""ONNX's Unique, which unlike GE's works along an axis."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind
from gelite.core.dtypes import REALS, Array, bool_, int64, string
from gelite.core.operator import Generation, Grade
from gelite.core.registry import operator
from gelite.core.rules import normalize_axis
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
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
