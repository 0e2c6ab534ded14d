"""Writes to a cache of keys or values."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import Bounds, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, STORED, Array
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import normalize_axis, require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import points_into
from gelite.ops.operands import with_dim

_VAR, _UPDATES = Input("var", STORED), Input("updates", like="var")
_NEW_TENSOR = "The result is a new tensor, where the device overwrites `var`."


def _scatter_infer(
    var: TensorSpec, indices: TensorSpec, updates: TensorSpec, *, reduce: str, axis: int
) -> TensorSpec:
    require_min_rank("var", var, 2)
    along = normalize_axis(axis, var.rank)
    if along == 0:
        raise UnsupportedError(f"axis must not be the batch axis, got {axis}")
    require_rank("indices", indices, 1)
    require_shape("indices", indices, var.shape[:1], "the batch of var")
    require_rank("updates", updates, var.rank)
    length = updates.shape[along]
    require_shape("updates", updates, with_dim(var.shape, along, length), "var")
    if 0 <= var.shape[along] < length:
        raise ArgumentError(f"updates must fit var, {var.shape}, along axis, got {updates.shape}")
    return var.with_shape(var.shape)


def require_starts(starts: Array, room: int, length: int) -> None:
    for start in starts.tolist():
        if not 0 <= start <= room - length:
            raise ArgumentError(
                f"indices must lie in [0, {room - length}], so that updates fit var, got {start}"
            )


def _starts(s: Situation) -> Bounds:
    axis = s.integer("axis")
    return whole(0, s.dim("var", axis) - s.dim("updates", axis))


@operator(
    "Scatter",
    inputs=[_VAR, Input("indices", INDICES, domain=_starts), _UPDATES],
    outputs=[Output("var", like="var")],
    attrs=[Attr("reduce", Kind.STRING, check=one_of("update")), Attr("axis", Kind.INT, 0)],
    infer=_scatter_infer,
    widen=False,
    updates=True,
    grade=Grade.CONFIRMED,
    choices=[_NEW_TENSOR, "A write outside `var` is an error; the device checks no bounds."],
)
def _scatter(var: Array, indices: Array, updates: Array, *, reduce: str, axis: int) -> Array:
    """`var` with `updates[b]` in `var[b]`, from position `indices[b]` of `axis` on.

    It is a write to a cache, and not PyTorch's `scatter`, which is ScatterElements.

    >>> ops.Scatter([[0, 0, 0], [0, 0, 0]], [2, 0], [[7], [8]], reduce="update", axis=1)
    array([[0, 0, 7],
           [8, 0, 0]], dtype=int32)
    """
    length, result = updates.shape[axis], var.copy()
    require_starts(indices, var.shape[axis], length)
    targets, sources = (np.moveaxis(x, axis, 1) for x in (result, updates))
    for target, start, source in zip(targets, indices, sources, strict=True):
        target[start : start + length] = source
    return result


def _nd_update_infer(
    var: TensorSpec, indices: TensorSpec, updates: TensorSpec, **attrs: Any
) -> TensorSpec:
    require_min_rank("indices", indices, 1)
    *points, depth = indices.shape
    if depth != UNKNOWN:
        if not 1 <= depth <= var.rank:
            raise ArgumentError(
                f"indices must end in 1 to {var.rank} coordinates, got shape {indices.shape}"
            )
        require_shape("updates", updates, (*points, *var.shape[depth:]), "indices and var")
    return var.with_shape(var.shape)


def slice_numbers(indices: Array, shape: tuple[int, ...]) -> Array:
    """Which slice of a tensor each row of `indices` names, or -1 if the row is to be skipped."""
    points = indices.reshape(-1, indices.shape[-1])
    numbers, skipped = np.zeros(len(points), np.int64), (points < 0).any(1)
    for axis, coordinates in enumerate(points.T):
        for index in coordinates[(coordinates >= shape[axis]) & ~skipped]:
            raise ArgumentError(f"indices must be below {shape[axis]} on axis {axis}, got {index}")
        numbers = numbers * shape[axis] + coordinates
    numbers[skipped] = -1
    return numbers


@operator(
    "ScatterNdUpdate",
    inputs=[_VAR, Input("indices", INDICES, domain=points_into("var")), _UPDATES],
    outputs=[Output("var", like="var")],
    attrs=[Attr("use_locking", Kind.BOOL, False)],
    infer=_nd_update_infer,
    widen=False,
    updates=True,
    grade=Grade.CONFIRMED,
    choices=[
        _NEW_TENSOR,
        "The last of several updates to one place wins.",
        "A row with a negative index is skipped, as batches are padded with slot -1.",
        "An index that is too large is an error.",
        "`use_locking` changes nothing, as no other node sees the result while it is written.",
    ],
)
def _scatter_nd_update(var: Array, indices: Array, updates: Array, *, use_locking: bool) -> Array:
    """`var` with `updates[p]` at `var[tuple(indices[p])]`, for each row p of `indices`.

    >>> ops.ScatterNdUpdate([1, 2, 3], [[2], [-1]], [7, 8])
    array([1, 2, 7], dtype=int32)
    """
    numbers, result, depth = slice_numbers(indices, var.shape), var.copy(), indices.shape[-1]
    slices = result.reshape(int(np.prod(var.shape[:depth])), *var.shape[depth:])
    kept = numbers >= 0
    slices[numbers[kept]] = updates.reshape(len(numbers), *var.shape[depth:])[kept]
    return result
