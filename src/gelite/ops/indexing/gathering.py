"""Picking elements by a tensor of indices. An index out of range is an error."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.domains import Bounds, Situation, index_into, whole
from gelite.core.dtypes import ALL, INDICES, Array
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator, variant
from gelite.core.rules import normalize_axis, require_rank, shapes_agree
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import (
    constant,
    constant_form,
    index_input,
    one_int,
    unknown_dims,
    with_dim,
)

_X = Input("x", ALL)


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


def _require_indices(name: str, indices: Any, low: int, size: int) -> None:
    if 0 in indices.shape:
        return
    for extreme in (int(indices.min()), int(indices.max())):
        if not low <= extreme < size:
            hint = "; negative_index_support is off" if -size <= extreme < 0 else ""
            raise ArgumentError(f"{name} must lie in [{low}, {size}), got {extreme}{hint}")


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


def _gather_check(
    x: Any, indices: Any, axis: Any, *, negative_index_support: bool, **_: Any
) -> None:
    size = x.shape[axis.item()]
    _require_indices("indices", indices, -size if negative_index_support else 0, size)


@operator(
    "GatherV2",
    inputs=[_X, _INDICES, index_input("axis")],
    outputs=[_Y],
    attrs=_GATHER_ATTRS,
    infer=_gather_infer,
    check=_gather_check,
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
    return [x, indices, constant("axis", batch_rank(attrs["batch_dims"], indices.rank))], attrs


def _gather_elements_infer(x: TensorSpec, index: TensorSpec, *, dim: int) -> TensorSpec:
    axis = normalize_axis(dim, x.rank, "dim")
    require_rank("index", index, x.rank)
    limits = with_dim(x.shape, axis, UNKNOWN)
    if any(size > limit != UNKNOWN for size, limit in zip(index.shape, limits, strict=True)):
        raise ArgumentError(
            f"index must be no larger than x, {x.shape}, except on axis {axis}, got {index.shape}"
        )
    return x.with_shape(index.shape)


@operator(
    "GatherElements",
    inputs=[_X, Input("index", INDICES, domain=index_into("x", "dim"))],
    outputs=[_Y],
    attrs=[Attr("dim", Kind.INT, 0)],
    infer=_gather_elements_infer,
    check=lambda x, index, dim: _require_indices("index", index, -x.shape[dim], x.shape[dim]),
    widen=False,
    choices=["A negative index counts from the end."],
    grade=Grade.PEER,
)
def gather_elements(x: Array, index: Array, *, dim: int) -> Array:
    """One element of `x` for each of `index`: with `dim=1`, `y[i, j] = x[i, index[i, j]]`."""
    covered = [slice(size) for size in index.shape]
    covered[dim] = slice(None)
    return np.take_along_axis(x[tuple(covered)], index, dim)
