"""Slices and triangles."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.operator import Grade, first_input
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, BASIC, Array
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, distinct_axes, normalize_axes, require_min_rank
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.operands import constant_form, index_input, int_list, unknown_dims

# What goes between Python's square brackets: a range, one position, or None for a new axis.
Subscript: TypeAlias = tuple[slice | int | None, ...]

_X = Input("x", ALL)
_Y = Output("y", like="x")
_WHOLE = slice(None)
_MASKS = [
    Attr(f"{name}_mask", Kind.INT, 0, at_least(0))
    for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
]


def _lists(**specs: TensorSpec | None) -> list[Ints | None]:
    """The entries of inputs that must be equally long."""
    lists = {name: int_list(name, spec) if spec else None for name, spec in specs.items()}
    (leader, first), *others = ((name, each) for name, each in lists.items() if each is not None)
    for name, entries in others:
        if len(entries) != len(first):
            raise ArgumentError(
                f"{name} must have as many entries as {leader}, {len(first)}, got {list(entries)}"
            )
    return list(lists.values())


def _view(x: Array, subscript: Subscript) -> Array:
    with_ellipsis: Any = (*subscript, ...)  # which keeps a lone element an array
    view: Array = x[with_ellipsis]
    return view


def strided_subscript(
    rank: int, bounds: Sequence[TensorSpec | None], masks: Mapping[str, int]
) -> Subscript:
    """StridedSliceV2's other inputs and its attributes, as a subscript of all `rank` axes."""
    begin, end, axes, strides = bounds
    starts, stops, places, steps = _lists(begin=begin, end=end, axes=axes, strides=strides)
    assert starts is not None and stops is not None
    if steps and 0 in steps:
        raise ArgumentError(f"strides must hold no 0, got {list(steps)}")
    ranges = list(map(slice, starts, stops, steps or [1] * len(starts)))
    if places is None:
        return _masked(ranges, rank, **masks)
    for name, mask in masks.items():
        if mask:
            raise UnsupportedError(f"{name} must be 0 when axes is given, got {mask}")
    by_axis = dict(zip(distinct_axes(places, rank), ranges, strict=True))
    return tuple(by_axis.get(axis, _WHOLE) for axis in range(rank))


def _masked(
    ranges: list[slice],
    rank: int,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Subscript:
    if ellipsis_mask.bit_count() > 1:
        raise ArgumentError(f"ellipsis_mask may have one bit set, got {ellipsis_mask:#b}")
    items: list[slice | int | None] = []
    gap = len(ranges)
    for position, each in enumerate(ranges):
        bit = 1 << position
        if ellipsis_mask & bit:
            gap = position
        elif new_axis_mask & bit:
            items.append(None)
        elif shrink_axis_mask & bit:
            items.append(each.start)
        else:
            start = None if begin_mask & bit else each.start
            items.append(slice(start, None if end_mask & bit else each.stop, each.step))
    indexed = sum(item is not None for item in items)
    if indexed > rank:
        raise ArgumentError(f"begin must index at most the {rank} axes of x, got {indexed}")
    return (*items[:gap], *[_WHOLE] * (rank - indexed), *items[gap:])


@opaque
def sliced_range(
    dim: int, start: int | None, stop: int | None, step: int | None
) -> tuple[int, int]:
    """The first index that a slice takes, and how many."""
    taken = range(dim)[start:stop:step]
    return taken.start, len(taken)


def _sliced_shape(shape: Shape, subscript: Subscript) -> Shape:
    dims, result = iter(shape), []
    for item in subscript:
        dim = 1 if item is None else next(dims)
        if item is None or item is _WHOLE or (isinstance(item, slice) and dim == UNKNOWN):
            result.append(dim)
        elif isinstance(item, slice):
            result.append(sliced_range(dim, item.start, item.stop, item.step)[1])
        elif dim != UNKNOWN and not -dim <= item < dim:
            raise ArgumentError(f"begin must lie in [{-dim}, {dim}) on a shrunk axis, got {item}")
    return tuple(result)


def _strided_slice_infer(
    x: TensorSpec,
    begin: TensorSpec,
    end: TensorSpec,
    axes: TensorSpec | None,
    strides: TensorSpec | None,
    **masks: int,
) -> TensorSpec:
    unknown = any(spec and spec.value is None for spec in (begin, end, strides))
    if unknown and axes and axes.value is not None:
        cut = normalize_axes(axes.ints(), x.rank)
        return x.with_shape(UNKNOWN if axis in cut else dim for axis, dim in enumerate(x.shape))
    subscript = strided_subscript(x.rank, (begin, end, axes, strides), masks)
    return x.with_shape(_sliced_shape(x.shape, subscript))


@operator(
    "StridedSliceV2",
    inputs=[
        _X,
        index_input("begin"),
        index_input("end"),
        index_input("axes", optional=True),
        index_input("strides", optional=True),
    ],
    outputs=[_Y],
    attrs=_MASKS,
    infer=_strided_slice_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def strided_slice(x: Array, *bounds: Array | None, **masks: int) -> Array:
    """`x` cut to `begin[i]:end[i]:strides[i]` along each `axes[i]`, as Python would slice it.

    Without `axes` this is StridedSlice. With it, the masks must be 0.

    >>> ops.StridedSliceV2([[1, 2, 3], [4, 5, 6]], 1, 2**31 - 1, axes=-1)
    array([[2, 3],
           [5, 6]], dtype=int32)
    """
    specs = [None if each is None else TensorSpec.of(each, keep_value=True) for each in bounds]
    return _view(x, strided_subscript(x.ndim, specs, masks))


@variant(
    "StridedSlice",
    of="StridedSliceV2",
    inputs=[_X, index_input("begin"), index_input("end"), index_input("strides")],
    attrs=_MASKS,
)
def _strided_slice_v1(
    x: TensorSpec, begin: TensorSpec, end: TensorSpec, strides: TensorSpec, **masks: int
) -> Any:
    """`x[begin[0]:end[0]:strides[0], ...]`, where bit `i` of a mask changes entry `i`.

    `begin_mask` and `end_mask` leave that bound open. `ellipsis_mask` makes the entry `...`,
    `new_axis_mask` makes it a new axis, and `shrink_axis_mask` the single position `begin[i]`.
    """
    return [x, begin, end, None, strides], masks


constant_form(
    "StridedSliceD",
    *(Attr(name, Kind.INTS) for name in ("begin", "end", "strides")),
    of="StridedSlice",
)


def _slice_infer(x: TensorSpec, offsets: TensorSpec, size: TensorSpec) -> TensorSpec:
    if offsets.value is None or size.value is None:
        return x.with_shape(unknown_dims(x.rank))
    starts, counts = int_list("offsets", offsets), int_list("size", size)
    got = f"got {list(starts)} and {list(counts)}"
    if not len(starts) == len(counts) == x.rank:
        raise ArgumentError(f"offsets and size must each have {x.rank} entries, {got}")
    shape = []
    for dim, start, count in zip(x.shape, starts, counts, strict=True):
        if start < 0 or count < -1 or (dim != UNKNOWN and start + max(count, 0) > dim):
            raise ArgumentError(f"offsets and size must stay inside the shape {x.shape}, {got}")
        shape.append(dim - start if count == -1 and dim != UNKNOWN else count)
    return x.with_shape(shape)


@operator(
    "Slice",
    inputs=[_X, index_input("offsets"), index_input("size")],
    outputs=[_Y],
    infer=_slice_infer,
    widen=False,
    moves=True,
    unchanged=first_input,
    grade=Grade.CONFIRMED,
)
def block(x: Array, offsets: Array, size: Array) -> Array:
    """The block of `x` that starts at `offsets` and has the shape `size`; -1 reaches the end."""
    bounds = zip(offsets.ravel().tolist(), size.ravel().tolist(), strict=True)
    ranges = (slice(start, None if count == -1 else start + count) for start, count in bounds)
    return _view(x, tuple(ranges))


constant_form("SliceD", Attr("offsets", Kind.INTS), Attr("size", Kind.INTS), of="Slice")


def _triangle_infer(x: TensorSpec, *, diagonal: int) -> TensorSpec:
    require_min_rank("x", x, 2)
    return x.with_shape(x.shape)


def _diagonals(x: Array) -> Any:
    """For each element of a matrix, how far it lies to the right of the main diagonal."""
    return np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]


_TRIANGLE: dict[str, Any] = {
    "inputs": [Input("x", BASIC)],
    "outputs": [_Y],
    "attrs": [Attr("diagonal", Kind.INT, 0)],
    "infer": _triangle_infer,
    "widen": False,
}


@operator("Tril", **_TRIANGLE, grade=Grade.PEER)
def tril(x: Array, *, diagonal: int) -> Array:
    """The matrices in `x`, with zeros above `diagonal`: 0 is the main one, and 1 the next up."""
    return np.where(_diagonals(x) <= diagonal, x, np.zeros((), x.dtype)) if x.size else x


@operator("Triu", **_TRIANGLE, grade=Grade.PEER)
def triu(x: Array, *, diagonal: int) -> Array:
    """The matrices in `x`, with zeros below `diagonal`: 0 is the main one, and 1 the next up."""
    return np.where(_diagonals(x) >= diagonal, x, np.zeros((), x.dtype)) if x.size else x
