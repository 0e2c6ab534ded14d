"""TensorFlow's sparse tensors, which are coordinates, values and a shape; and DynamicStitch."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import Domain, Situation, output_dims, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, INDICES, Array, int32, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    dims_agree,
    like_first,
    require_one_element,
    require_rank,
    require_shape,
    shape_from_value,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import require_indices, require_points
from gelite.ops.operands import index_input, require_count
from gelite.ops.ports import alike, attributes, each_of, outputs_like


def distinct_points(shape_port: str) -> Domain:
    """Coordinates in row-major order, inside the shape that an input lists or else the output's."""

    def points(s: Situation) -> Array:
        sizes = s.values[shape_port].ravel().tolist() if shape_port in s.values else s.output()
        count, room = s.shape[0] if s.shape else 1, math.prod(sizes)
        if count > room or math.prod(s.shape) != count * len(sizes):
            raise ArgumentError(f"a tensor of shape {sizes} has no {s.shape} coordinates")
        places = np.sort(s.rng.choice(room, count, replace=False))
        return np.stack(np.unravel_index(places, sizes), -1)

    return points


def _dense_infer(
    indices: TensorSpec, shape: TensorSpec, values: TensorSpec, default: TensorSpec, **_: bool
) -> TensorSpec:
    dims = shape_from_value("output_shape", shape)
    require_rank("indices", indices, 0, 1, 2)
    count, depth = (*indices.shape, 1, 1)[:2]
    if not (dims and dims_agree(depth, len(dims))):
        raise ArgumentError(f"indices must hold {len(dims)} coordinates each, got {indices.shape}")
    if values.rank:
        require_shape("values", values, (count,), "indices")
    require_one_element("default_value", default)
    return values.with_shape(dims)


@operator(
    "SparseToDense",
    inputs=[
        Input("indices", INDICES, domain=distinct_points("output_shape")),
        index_input("output_shape", domain=output_dims()),
        *alike("values default_value", BASIC),
    ],
    outputs=outputs_like("y", "values"),
    attrs=attributes(validate_indices=True),
    infer=_dense_infer,
    widen=False,
    choices=["The indices may come in any order, and the last of equal ones wins."],
    grade=Grade.PEER,
)
def _to_dense(indices: Array, shape: Array, values: Array, default: Array, **_: bool) -> Array:
    """A tensor of `output_shape` with `values` at `indices`, and `default_value` elsewhere."""
    points, y = indices.reshape(-1, len(shape)), np.full(shape, default.reshape(()))
    require_points(points, y.shape, from_end=False)
    y[tuple(points.T)] = values
    return y


def _slice_infer(indices: TensorSpec, values: TensorSpec, *lists: TensorSpec) -> list[TensorSpec]:
    require_rank("indices", indices, 2)
    require_shape("values", values, indices.shape[:1], "indices")
    for name, spec in zip(("shape", "start", "size"), lists, strict=True):
        require_shape(name, spec, indices.shape[1:], "indices")
    return [
        indices.with_shape((UNKNOWN, indices.shape[1])),
        values.with_shape([UNKNOWN]),
        like_first(lists[0]),
    ]


@operator(
    "SparseSlice",
    inputs=[
        Input("indices", (int64,), domain=whole(0, 7)),
        Input("values", BASIC),
        *each_of(
            "shape start size", (int64,), shape=whole(8, 64), start=whole(0, 3), size=whole(1, 8)
        ),
    ],
    outputs=[
        Output("y_indices", (int64,)),
        Output("y_values", like="values"),
        Output("y_shape", (int64,)),
    ],
    infer=_slice_infer,
    widen=False,
    grade=Grade.PEER,
)
def _slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Any:
    """The block of a sparse tensor that has `size` and begins at `start`, cut off at `shape`."""
    shifted = indices - start
    inside = ((shifted >= 0) & (shifted < size)).all(1)
    return shifted[inside], values[inside], np.clip(shape - start, 0, size)


def _stitch_infer(
    indices: tuple[TensorSpec, ...], x: tuple[TensorSpec, ...], *, N: Any
) -> TensorSpec:
    require_count(x, N)
    if len(indices) != len(x):
        raise ArgumentError(f"indices must hold as many tensors as x, {len(x)}, got {len(indices)}")
    row = x[0].shape[indices[0].rank :]
    for number, (places, rows) in enumerate(zip(indices, x, strict=True)):
        require_shape(f"x{number}", rows, (*places.shape, *row), f"indices{number} and x0")
    return x[0].with_shape((UNKNOWN, *row))


@operator(
    "DynamicStitch",
    inputs=[
        *each_of("indices*", (int32,), indices=with_edge(lambda s: whole(0, math.prod(s.shape)))),
        *each_of("x*", BASIC),
    ],
    outputs=outputs_like("y", "x"),
    attrs=[Attr("N", Kind.INT, None)],
    infer=_stitch_infer,
    widen=False,
    choices=["A row that no index names is 0."],
    grade=Grade.PEER,
)
def _stitch(indices: tuple[Array, ...], x: tuple[Array, ...], *, N: Any) -> Array:
    """The rows of all `x`, each at its place in `indices`. The last for a place wins."""
    length = max(int(each.max(initial=-1)) for each in indices) + 1
    y = np.zeros((length, *x[0].shape[indices[0].ndim :]), x[0].dtype)
    for places, rows in zip(indices, x, strict=True):
        require_indices("indices", places, length, from_end=False)
        y[places.ravel()] = rows.reshape(places.size, *y.shape[1:])
    return y
