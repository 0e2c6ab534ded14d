"""Operators that reorder or repeat the elements of one tensor."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade, first_input
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, BASIC, INDICES, Array, int16
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    broadcast_shape,
    distinct_axes,
    normalize_axis,
    require_broadcasts_to,
    require_min_rank,
    require_permutation,
)
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec, element_count
from gelite.core.tracing import Traced, op
from gelite.ops.operands import as_input, constant_form, index_input, int_list, unknown_dims

_X = Input("x", ALL)
_Y = Output("y", like="x")


def axis_order(perm: TensorSpec, rank: int) -> Ints:
    """Transpose's `perm`, counted from 0."""
    order = tuple(normalize_axis(axis, rank, "perm") for axis in int_list("perm", perm))
    require_permutation("perm", order, rank)
    return order


def _transpose_infer(x: TensorSpec, perm: TensorSpec) -> TensorSpec:
    if perm.value is None:
        return x.with_shape(unknown_dims(x.rank))
    return x.with_shape(x.shape[axis] for axis in axis_order(perm, x.rank))


@operator(
    "Transpose",
    inputs=[_X, index_input("perm")],
    outputs=[_Y],
    infer=_transpose_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def transpose(x: Array, perm: Array) -> Array:
    """`x` with its axes reordered: axis `i` of `y` is axis `perm[i]` of `x`."""
    return x.transpose(perm.ravel().tolist())


constant_form("TransposeD", Attr("perm", Kind.INTS), of="Transpose")


@variant("Permute", of="Transpose", inputs=[_X], attrs=[Attr("order", Kind.INTS, (0,))])
def _permute(x: TensorSpec, *, order: Ints) -> Any:
    """Transpose by `order`, after which any axes that it leaves out follow as they were."""
    named = [normalize_axis(axis, x.rank, "order") for axis in order] if x.rank else []
    return [x, as_input("order", named + [i for i in range(x.rank) if i not in named])], {}


def reversed_axes(axis: TensorSpec, rank: int) -> Ints:
    """ReverseV2's `axis`, counted from 0."""
    return tuple(sorted(distinct_axes(int_list("axis", axis), rank or 1, "axis")))[:rank]


def _reverse_infer(x: TensorSpec, axis: TensorSpec) -> TensorSpec:
    if axis.value is not None:
        reversed_axes(axis, x.rank)
    return x.with_shape(x.shape)


@operator(
    "ReverseV2",
    inputs=[_X, index_input("axis")],
    outputs=[_Y],
    infer=_reverse_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def reverse(x: Array, axis: Array) -> Array:
    """`x` with the order of its elements reversed along each of the axes `axis`."""
    return np.flip(x, tuple(axis.ravel().tolist())) if x.ndim else x


def _shuffle_channel_infer(x: TensorSpec, *, group: int) -> TensorSpec:
    require_min_rank("x", x, 2)
    if x.shape[1] != UNKNOWN and x.shape[1] % group:
        raise ArgumentError(f"group must divide the {x.shape[1]} channels of x, got {group}")
    return x.with_shape(x.shape)


@operator(
    "ShuffleChannel",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("group", Kind.INT, 1, at_least(1))],
    infer=_shuffle_channel_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=["`x` may have any rank from 2, with its channels on axis 1."],
)
def shuffle_channel(x: Array, *, group: int) -> Array:
    """Cut the channels into `group` runs, and take one channel from each run in turn.

    >>> ops.ShuffleChannel([[0, 1, 2, 3, 4, 5]], group=2)
    array([[0, 3, 1, 4, 2, 5]], dtype=int32)
    """
    if x.size == 0:
        return x
    return x[:, np.arange(x.shape[1]).reshape(group, -1).T.ravel()]


def _expanded(x: Shape, dims: Ints) -> Shape:
    added = len(dims) - len(x)
    if added < 0 or any(dim < (0 if i < added else -1) for i, dim in enumerate(dims)):
        raise ArgumentError(f"shape must be one that x, {x}, broadcasts to, got {list(dims)}")
    return tuple(x[i - added] if dim == -1 else dim for i, dim in enumerate(dims))


def _broadcast_to_infer(x: TensorSpec, shape: TensorSpec) -> TensorSpec:
    if shape.value is None:
        return x.with_shape(unknown_dims(shape.size))
    dims = _expanded(x.shape, int_list("shape", shape))
    require_broadcasts_to("x", x, dims, "y")
    return x.with_shape(dims)


@operator(
    "BroadcastTo",
    inputs=[_X, index_input("shape", domain=output_dims())],
    outputs=[_Y],
    infer=_broadcast_to_infer,
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.PEER,
)
def broadcast_to(x: Array, shape: Array) -> Array:
    """`x` broadcast to `shape`, in which -1 keeps the dimension that `x` has."""
    return np.broadcast_to(x, _expanded(x.shape, tuple(shape.ravel().tolist())))


constant_form("BroadcastToD", Attr("shape", Kind.INTS), of="BroadcastTo")


def _expand_infer(x: TensorSpec, shape: TensorSpec) -> TensorSpec:
    if shape.value is None:
        return x.with_shape(unknown_dims(max(len(unknown_dims(shape.size)), x.rank)))
    dims = int_list("shape", shape)
    if any(dim < -1 for dim in dims):
        raise ArgumentError(f"shape must have no entry below -1, got {list(dims)}")
    return x.with_shape(broadcast_shape(x=x, shape=tuple(1 if dim == -1 else dim for dim in dims)))


@composed(
    "Expand",
    inputs=[_X, Input("shape", (*INDICES, int16), by_value=True, domain=output_dims())],
    outputs=[_Y],
    infer=_expand_infer,
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.PEER,
)
def expand(x: Traced, shape: Traced) -> Any:
    """`x` broadcast together with `shape`, in which 1 and -1 keep the dimension that `x` has."""
    return op.BroadcastTo(x, _expand_infer(x.spec, shape.spec).shape)


def _tile_infer(x: TensorSpec, multiples: TensorSpec) -> TensorSpec:
    if multiples.value is None:
        return x.with_shape(unknown_dims(max(len(unknown_dims(multiples.size)), x.rank)))
    counts = int_list("multiples", multiples)
    if min(counts, default=0) < 0:
        raise ArgumentError(f"multiples must have no negative entry, got {list(counts)}")
    added = len(counts) - x.rank
    pairs = zip((1,) * added + x.shape, (1,) * -added + counts, strict=True)
    return x.with_shape(map(element_count, pairs))


@operator(
    "Tile",
    inputs=[_X, index_input("multiples")],
    outputs=[_Y],
    infer=_tile_infer,
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.PEER,
)
def tile(x: Array, multiples: Array) -> Array:
    """`x` repeated `multiples[i]` times along axis `i`.

    If the two differ in length, the shorter of the shape and `multiples` gets leading ones.
    """
    return np.tile(x, multiples.ravel().tolist())


constant_form("TileD", Attr("multiples", Kind.INTS), of="Tile")


@operator(
    "TensorMove",
    inputs=[_X],
    outputs=[_Y],
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.PEER,
)
def tensor_move(x: Array) -> Array:
    """A copy of `x`, which a later update of `x` in place does not reach."""
    return x.copy()
