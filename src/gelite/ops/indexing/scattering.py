"""Writing or adding elements at a tensor of indices. An index out of range is an error."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import index_into, with_edge
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, BASIC, INDICES, Array, string
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import normalize_axis, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.cast import cast
from gelite.ops.indexing.indices import (
    FROM_END,
    covered,
    point_rank,
    points_into,
    require_indices,
    require_inside,
    require_points,
)
from gelite.ops.operands import with_dim

_UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_REDUCTION = Attr("reduction", Kind.STRING, "none", one_of("none", *_UFUNCS))
_UPDATES = Input("updates", like="data")
_Y = Output("y", like="data")
_LAST_WINS = "Without a reduction, the last of several updates to one place wins."


def _scattered(data: Array, places: Any, updates: Array, reduction: str) -> Array:
    y = data.astype(np.result_type(data, updates), order="C")  # which suits the longest string
    if reduction == "none":
        y[places] = updates
    else:
        _UFUNCS[reduction].at(y, places, updates)
    return y


def _updated(data: TensorSpec, reduction: str) -> TensorSpec:
    if data.dtype == string and reduction != "none":
        raise ArgumentTypeError(f"reduction must be 'none' for strings, got {reduction!r}")
    return data.with_shape(data.shape)


def _elements_infer(
    data: TensorSpec, indices: TensorSpec, updates: TensorSpec, *, axis: int, reduction: str
) -> TensorSpec:
    require_inside("indices", indices, "data", data, but=normalize_axis(axis, data.rank))
    require_inside("indices", indices, "updates", updates)
    return _updated(data, reduction)


@operator(
    "ScatterElements",
    inputs=[
        Input("data", ALL),
        Input("indices", INDICES, domain=with_edge(index_into("data", "axis"))),
        _UPDATES,
    ],
    outputs=[_Y],
    attrs=[Attr("axis", Kind.INT, 0), _REDUCTION],
    infer=_elements_infer,
    check=lambda data, indices, _, axis, **__: require_indices(
        "indices", indices, data.shape[axis]
    ),
    check_reads=["indices"],
    updates=True,
    choices=[FROM_END, _LAST_WINS],
    grade=Grade.PEER,
)
def scatter_elements(
    data: Array, indices: Array, updates: Array, *, axis: int, reduction: str
) -> Array:
    """A copy of `data` in which, with `axis=1`, `y[i, indices[i, j]]` becomes `updates[i, j]`.

    With a `reduction`, every update is combined with what is there. `updates` may be larger than
    `indices`, as in PyTorch.

    >>> ops.ScatterElements([1, 2, 3], [2, 0, 2], [10, 20, 30], reduction="add")
    array([21,  2, 43], dtype=int32)
    """
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = np.ascontiguousarray(indices)  # NumPy assigns in the order of memory
    updates = np.ascontiguousarray(covered(updates, indices.shape))
    return _scattered(data, tuple(places), updates, reduction)


def _slices_infer(
    data: TensorSpec, indices: TensorSpec, updates: TensorSpec, *, reduction: str
) -> TensorSpec:
    slices = data.shape[point_rank(indices, data) :]
    if indices.shape[-1] == 0:
        raise ArgumentError(f"indices must hold a coordinate or more, got shape {indices.shape}")
    require_shape("updates", updates, (*indices.shape[:-1], *slices), "indices and data")
    return _updated(data, reduction)


@operator(
    "ScatterSlices",
    inputs=[Input("data", ALL), Input("indices", INDICES, domain=points_into("data")), _UPDATES],
    outputs=[_Y],
    attrs=[_REDUCTION],
    infer=_slices_infer,
    check=lambda data, indices, _, **__: require_points(indices, data.shape),
    check_reads=["indices"],
    updates=True,
    choices=[_LAST_WINS],
    grade=Grade.ONNX,
    generation=Generation.INTERNAL,
)
def scatter_slices(data: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    """ONNX's ScatterND: a copy of `data` with `updates` at the slices that GatherNd would read.

    A negative coordinate counts from the end. `reduction` is that of ScatterElements.
    """
    places = tuple(np.moveaxis(indices, -1, 0).copy())
    return _scattered(data, places, updates.copy(), reduction)


def _index_add_infer(
    var: TensorSpec,
    indices: TensorSpec,
    updates: TensorSpec,
    alpha: TensorSpec | None,
    *,
    axis: int,
) -> TensorSpec:
    require_rank("indices", indices, 0, 1)
    expected = with_dim(var.shape, normalize_axis(axis, var.rank), indices.size)
    require_shape("updates", updates, expected, "var and indices")
    if alpha:
        require_one_element("alpha", alpha)
    return var.with_shape(var.shape)


@operator(
    "InplaceIndexAdd",
    inputs=[
        Input("var", BASIC),
        Input("indices", INDICES, domain=with_edge(index_into("var", "axis"))),
        Input("updates", like="var"),
        Input("alpha", like="var", also=BASIC, optional=True),
    ],
    outputs=[Output("var", like="var")],
    attrs=[Attr("axis", Kind.INT)],
    infer=_index_add_infer,
    check_reads=["indices"],
    updates=True,
    check=lambda var, indices, *_, axis: require_indices("indices", indices, var.shape[axis]),
    choices=["The result is a new tensor and `var` stays as it is; exports pass a copy.", FROM_END],
    grade=Grade.PEER,
)
def index_add(
    var: Array, indices: Array, updates: Array, alpha: Array | None, *, axis: int
) -> Array:
    """`var` with `alpha` times slice `i` of `updates` along `axis` added to its slice `indices[i]`.

    >>> ops.InplaceIndexAdd([1, 2, 3], [2, 2], [10, 20], 2, axis=0)
    array([ 1,  2, 63], dtype=int32)
    """
    if alpha is not None:
        updates = updates * cast(alpha.reshape(()), dst_type=var.dtype, truncate=False)
    return _scattered(var, (*[slice(None)] * (axis % var.ndim), indices.ravel()), updates, "add")
