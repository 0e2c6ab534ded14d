"""One pass of a separable filter, from which ONNX's resizing and pooling are built."""

from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind
from gelite.core.composition import Traced, op
from gelite.core.domains import index_into, with_edge
from gelite.core.dtypes import FLOATS, Array, int32
from gelite.core.operator import Generation, Grade
from gelite.core.registry import operator
from gelite.core.rules import normalize_axis, require_rank, require_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.operands import with_dim

SKIPPED = -1


def _resample_infer(
    x: TensorSpec, indices: TensorSpec, weights: TensorSpec | None, *, axis: int
) -> TensorSpec:
    require_rank("indices", indices, 2)
    if weights is not None:
        require_shape("weights", weights, indices.shape, to_match="indices")
    return x.with_shape(with_dim(x.shape, normalize_axis(axis, x.rank), indices.shape[0]))


@operator(
    "OnnxResample",
    inputs=[
        Input("x", FLOATS),
        Input("indices", (int32,), domain=with_edge(index_into("x", "axis"))),
        Input("weights", like="x", optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[Attr("axis", Kind.INT)],
    infer=_resample_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def resample(x: Array, indices: Array, weights: Array | None, *, axis: int) -> Array:
    """Along `axis`, `y[i]` is the sum over t of `x[indices[i, t]] * weights[i, t]`, or without
    `weights` the largest such `x`. An index that is negative or past the end is skipped."""
    lines = np.moveaxis(x, axis, -1)
    y = np.full((*lines.shape[:-1], len(indices)), -np.inf if weights is None else 0.0)
    for tap, cells in enumerate(indices.T):
        places = np.flatnonzero((cells >= 0) & (cells < lines.shape[-1]))
        seen = lines[..., cells[places]]
        if weights is None:
            y[..., places] = np.maximum(y[..., places], seen)
        else:
            y[..., places] += seen * weights[places, tap]
    return np.moveaxis(y, -1, axis)


def resampled(x: Traced, axis: int, indices: Array, weights: Array | None = None) -> Any:
    return op("internal.OnnxResample", x, x.constant(indices, int32), weights, axis=axis)
