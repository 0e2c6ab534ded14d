"""Picking elements by a tensor of indices. An index out of range is an error."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.domains import ANY, Bounds, Situation, index_into, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, INDICES, Array, int32, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, broadcast_shape, normalize_axis, shapes_agree
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.indexing.indices import (
    FROM_END,
    covered,
    point_rank,
    points_into,
    require_indices,
    require_inside,
    require_points,
)
from gelite.ops.operands import (
    as_input,
    constant_form,
    index_input,
    one_int,
    unknown_dims,
    with_dim,
)

_X = Input("x", ALL)
ZEROS_AND_ONES = Check("hold only 0 and 1", {0, 1}.issuperset)


def _gathered(s: Situation) -> Bounds:
    size = s.dim("x", s.integer("axis", s.integer("batch_dims")))
    return replace(whole(0, size - 1), edge=(-size, size - 1))


_INDICES = Input("indices", INDICES, domain=_gathered)
_Y = Output("y", like="x")
_GATHER_ATTRS = [
    Attr("batch_dims", Kind.INT, 0),
    Attr("is_preprocessed", Kind.BOOL, False, one_of(False)),
    Attr("negative_index_support", Kind.BOOL, False),
]


def batch_rank(batch_dims: int, indices_rank: int) -> int:
    if not -indices_rank <= batch_dims <= indices_rank:
        raise ArgumentError(
            f"batch_dims must lie in [{-indices_rank}, {indices_rank}], got {batch_dims}"
        )
    return batch_dims + indices_rank if batch_dims < 0 else batch_dims


def _gather_infer(
    x: TensorSpec, indices: TensorSpec, axis: TensorSpec, *, batch_dims: int, **_: bool
) -> TensorSpec:
    batch = batch_rank(batch_dims, indices.rank)
    if not shapes_agree(x.shape[:batch], indices.shape[:batch]):
        raise ArgumentError(
            f"indices must share its first {batch} dimensions with x, {x.shape}, "
            f"got {indices.shape}"
        )
    if axis.value is None:
        return x.with_shape(unknown_dims(x.rank - 1 + indices.rank - batch))
    place = normalize_axis(one_int("axis", axis), x.rank)
    if place < batch:
        raise ArgumentError(f"axis must be at least batch_dims, {batch}, got {place}")
    return x.with_shape(with_dim(x.shape, place, *indices.shape[batch:]))


def _negatives(negative_index_support: bool) -> dict[str, Any]:
    return {"from_end": negative_index_support, "hint": "; negative_index_support is off"}


def _gather_check(
    x: Any, indices: Any, axis: Any, *, negative_index_support: bool, **_: Any
) -> None:
    size = x.shape[axis.item()]
    require_indices("indices", indices, size, **_negatives(negative_index_support))


@operator(
    "GatherV2",
    inputs=[_X, _INDICES, index_input("axis")],
    outputs=[_Y],
    attrs=_GATHER_ATTRS,
    infer=_gather_infer,
    check=_gather_check,
    check_reads=["indices", "axis"],
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def gather(x: Array, indices: Array, axis: Array, *, batch_dims: int, **_: bool) -> Any:
    """The slices of `x` at `indices` along `axis`, which the axes of `indices` replace.

    The first `batch_dims` axes of `x` and `indices` pair up. An index out of range is an error;
    with `negative_index_support`, a negative one counts from the end.

    >>> ops.GatherV2([[1, 2], [3, 4], [5, 6]], [2, 0], 0)
    array([[5, 6],
           [1, 2]], dtype=int32)
    """
    place, batch = axis.item() % x.ndim, batch_rank(batch_dims, indices.ndim)
    if batch == 0:
        subscript: Any = (*[slice(None)] * place, indices, ...)
        return x[subscript]  # unlike `take`, this does not copy a strided `x` first
    picked = indices.shape[batch:]
    flat = indices.reshape(
        *x.shape[:batch], *with_dim((1,) * x.ndim, place, math.prod(picked))[batch:]
    )
    return np.take_along_axis(x, flat, place).reshape(with_dim(x.shape, place, *picked))


constant_form("GatherV2D", Attr("axis", Kind.INT), of="GatherV2", keeping=())


@variant(
    "Gather",
    of="GatherV2",
    inputs=[_X, _INDICES],
    attrs=[Attr("validate_indices", Kind.BOOL, True), *_GATHER_ATTRS],
    choices=["Indices are checked, whatever `validate_indices` says."],
)
def _gather_v1(x: TensorSpec, indices: TensorSpec, *, validate_indices: bool, **attrs: Any) -> Any:
    """GatherV2 along the first axis after the `batch_dims`."""
    return [x, indices, as_input("axis", batch_rank(attrs["batch_dims"], indices.rank))], attrs


def _gather_elements_infer(x: TensorSpec, index: TensorSpec, *, dim: int) -> TensorSpec:
    require_inside("index", index, "x", x, but=normalize_axis(dim, x.rank, "dim"))
    return x.with_shape(index.shape)


@operator(
    "GatherElements",
    inputs=[_X, Input("index", INDICES, domain=index_into("x", "dim"))],
    outputs=[_Y],
    attrs=[Attr("dim", Kind.INT, 0)],
    infer=_gather_elements_infer,
    check=lambda x, index, dim: require_indices("index", index, x.shape[dim]),
    check_reads=["index"],
    widen=False,
    moves=True,
    choices=[FROM_END],
    grade=Grade.PEER,
)
def gather_elements(x: Array, index: Array, *, dim: int) -> Array:
    """One element of `x` for each of `index`: with `dim=1`, `y[i, j] = x[i, index[i, j]]`."""
    return np.take_along_axis(covered(x, index.shape, but=dim), index, dim)


@operator(
    "GatherNd",
    inputs=[_X, Input("indices", INDICES, domain=points_into("x"))],
    outputs=[_Y],
    attrs=_GATHER_ATTRS[2:],
    infer=lambda x, indices, **_: x.with_shape(
        (*indices.shape[:-1], *x.shape[point_rank(indices, x) :])
    ),
    check=lambda x, indices, **attrs: require_points(indices, x.shape, **_negatives(**attrs)),
    check_reads=["indices"],
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def gather_nd(x: Array, indices: Array, *, negative_index_support: bool) -> Any:
    """The slices of `x` whose leading coordinates lie along the last axis of `indices`.

    With `negative_index_support`, a negative coordinate counts from the end.

    >>> ops.GatherNd([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    array([3, 2], dtype=int32)
    """
    subscript: Any = (*np.moveaxis(indices, -1, 0), ...)
    return np.broadcast_to(x[subscript], (*indices.shape[:-1], *x.shape[indices.shape[-1] :]))


def indexed_axes(indices_mask: Ints, count: int) -> Ints:
    """The axes that IndexByTensor's `count` index tensors stand at."""
    return tuple(axis for axis, bit in enumerate(indices_mask or (1,) * count) if bit)


def kept_axes(rank: int, axes: Ints) -> tuple[Ints, Ints]:
    """The axes of `x` that come before those of the indices in the result, and after them."""
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return tuple(range(first)), tuple(axis for axis in range(first, rank) if axis not in axes)


def _index_infer(
    x: TensorSpec, indices: tuple[TensorSpec, ...], *, indices_mask: Ints
) -> TensorSpec:
    axes = indexed_axes(indices_mask, len(indices))
    if not indices or len(axes) != len(indices) or axes[-1] >= x.rank:
        raise ArgumentError(
            f"indices_mask must give each of one or more indices an axis of x, {x.shape}, "
            f"got {list(indices_mask)} for {len(indices)} indices"
        )
    picks: Shape = broadcast_shape(**{f"indices{i}": spec for i, spec in enumerate(indices)})
    before, after = ([x.shape[axis] for axis in part] for part in kept_axes(x.rank, axes))
    return x.with_shape((*before, *picks, *after))


def _index_check(x: Any, indices: tuple[Any, ...], *, indices_mask: Ints) -> None:
    for place, axis in enumerate(indexed_axes(indices_mask, len(indices))):
        require_indices(f"indices{place}", indices[place], x.shape[axis])


def _within_every_axis(s: Situation) -> Bounds:
    mask = s.attrs.get("indices_mask") or (1,) * len(s.shapes.get("x", ()))
    size = min((s.dim("x", axis) for axis in indexed_axes(mask, 0)), default=1)
    return replace(whole(0, size - 1), edge=ANY)


@operator(
    "IndexByTensor",
    inputs=[_X, Input("indices", (int64, int32), dynamic=True, domain=_within_every_axis)],
    outputs=[_Y],
    attrs=[Attr("indices_mask", Kind.INTS, (), ZEROS_AND_ONES)],
    infer=_index_infer,
    check=_index_check,
    widen=False,
    moves=True,
    choices=["Without `indices_mask`, the indices take the leading axes."],
    grade=Grade.PEER,
)
def index_by_tensor(x: Array, indices: tuple[Array, ...], *, indices_mask: Ints) -> Any:
    """NumPy's advanced indexing: axis `i` takes the next of `indices` where `indices_mask[i]` is 1.

    Other axes stay whole. The indices broadcast, and a negative one counts from the end. Their
    axes replace those that they index if these are neighbours, and otherwise come first.

    >>> ops.IndexByTensor([[1, 2, 3], [4, 5, 6]], [[2, 0]], indices_mask=[0, 1])
    array([[3, 1],
           [6, 4]], dtype=int32)
    """
    by_axis = dict(zip(indexed_axes(indices_mask, len(indices)), indices, strict=True))
    subscript: Any = (*(by_axis.get(axis, slice(None)) for axis in range(x.ndim)), ...)
    return x[subscript]
