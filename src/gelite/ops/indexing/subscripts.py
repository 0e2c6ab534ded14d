"""Reading and writing by subscripts, as PyTorch does."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds, Situation, index_into, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    ALL,
    BASIC,
    INDICES,
    REALS,
    STORED,
    Array,
    bool_,
    int32,
    int64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    distinct_axes,
    like_first,
    normalize_axis,
    require_broadcasts_to,
    require_rank,
)
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.indexing.gathering import ZEROS_AND_ONES, indexed_axes, kept_axes
from gelite.ops.indexing.indices import FROM_END
from gelite.ops.indexing.scatter_forms import NEW_TENSOR, any_order
from gelite.ops.operands import index_input
from gelite.ops.parts import along, as_rows, filled, require_alike, reshaped, scalar
from gelite.ops.ports import alike, attributes, each_of, outputs_like


def _mask_by_shapes(s: Situation) -> Array:
    return np.arange(math.prod(s.shape)) < s.counts.get("indices", 1)


def _within_indexed_axes(s: Situation) -> Bounds:
    sizes = zip(s.shapes["x"], s.values.get("indexed_sizes", [1] * 32), strict=False)
    return replace(whole(0, min((n for n, bit in sizes if bit), default=1) - 1), edge=ANY)


_KEY = [
    Input("indexed_sizes", (int64,), by_value=True, domain=_mask_by_shapes),
    Input("indexed_strides", (int64,), ignored=True),
    Input("indices", (int64, int32), dynamic=True, domain=_within_indexed_axes),
]
_KEY_CHOICES = ["`indexed_sizes` is a mask of zeros and ones. `indexed_strides` is not read."]


@variant(
    "Embedding",
    of="GatherV2",
    inputs=[Input("x", ALL), Input("indices", INDICES, domain=index_into("x", 0))],
)
def _embedding(x: TensorSpec, indices: TensorSpec) -> Any:
    """The rows `x[indices]`."""
    return [x, indices, np.array(0)], {}


@composed(
    "Index",
    inputs=[Input("x", STORED), *_KEY],
    outputs=outputs_like("y", "x"),
    widen=False,
    choices=_KEY_CHOICES,
    grade=Grade.CONFIRMED,
)
def _index(x: Traced, mask: Traced, _: Traced, indices: tuple[Traced, ...]) -> Traced:
    """IndexByTensor, with the input `indexed_sizes` for its mask."""
    return op.IndexByTensor(x, indices, indices_mask=mask.ints())


def _put(x: Traced, axes: Ints, write: Callable[[Traced], Traced]) -> Traced:
    """`write` gets `x` with `axes` in front."""
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    if order == sorted(order):
        return write(x)
    return op.Transpose(write(op.Transpose(x, order)), np.argsort(order))


@composed(
    "IndexPutV2",
    inputs=[*alike("x value", BASIC), *_KEY],
    outputs=outputs_like("x", "x"),
    attrs=attributes(accumulate=False),
    widen=False,
    choices=[*_KEY_CHOICES, NEW_TENSOR],
    grade=Grade.CONFIRMED,
)
def _index_put(
    x: Traced,
    value: Traced,
    mask: Traced,
    _: Traced,
    indices: tuple[Traced, ...],
    *,
    accumulate: bool,
) -> Traced:
    """`x` with `value`, which broadcasts, at the places that Index reads.

    With `accumulate` it is added, as often as a place is named. Otherwise the last one wins.
    """
    shape = op.IndexByTensor(x, indices, indices_mask=mask.ints()).shape
    axes = indexed_axes(mask.ints(), len(indices))
    before, after = map(len, kept_axes(x.rank, axes))
    picks = range(before, len(shape) - after)
    require_broadcasts_to("value", value.spec, shape, "the indexed x")
    order = [*picks, *(axis for axis in range(len(shape)) if axis not in picks)]
    updates = op.Transpose(op.BroadcastTo(value, shape), order)
    sizes = shape[picks.start : picks.stop]
    points = op.Pack(
        [op.BroadcastTo(each.astype(int64), sizes) for each in indices], axis=-1, N=len(indices)
    )
    reduction = "add" if accumulate else "none"
    return _put(
        x, axes, lambda x: op("internal.ScatterSlices", x, points, updates, reduction=reduction)
    )


def _sorted_places(s: Situation) -> Array:
    sizes = zip(s.shapes["self"], s.attrs.get("indexed_sizes", ()), strict=False)
    count = math.prod(size for size, bit in sizes if bit)
    return np.sort(s.rng.integers(0, max(count, 1), math.prod(s.shape)))


@composed(
    "IndexPutWithSortV2",
    inputs=[
        Input("self", BASIC),
        *each_of("linear_index pos_idx", INDICES, linear_index=_sorted_places, pos_idx=any_order),
        Input("values", like="self"),
    ],
    outputs=outputs_like("self", "self"),
    attrs=[Attr("indexed_sizes", Kind.INTS, check=ZEROS_AND_ONES), *attributes(accumulate=False)],
    widen=False,
    choices=["The order of the axes is unconfirmed: the indexed ones come first.", NEW_TENSOR],
    grade=Grade.DECIDED,
)
def _index_put_sorted(
    x: Traced,
    places: Traced,
    pos_idx: Traced,
    values: Traced,
    *,
    indexed_sizes: Ints,
    accumulate: bool,
) -> Traced:
    """IndexPutV2 with sorted indices. The axes at which `indexed_sizes` is 1 count as one, and its
    place `linear_index[i]` gets slice `pos_idx[i]` of `values`."""
    axes = indexed_axes(indexed_sizes, 0)
    if not axes or axes[-1] >= x.rank:
        raise ArgumentError(f"indexed_sizes must mark axes of self, {x.dims}, got {indexed_sizes}")

    def write(x: Traced) -> Traced:
        rows = as_rows(x, len(axes))
        terms = op.GatherV2(reshaped(values, -1, rows.shape[1]), reshaped(pos_idx, -1), 0)
        scatter = op.ScatterAdd if accumulate and x.dtype != bool_ else op.ScatterUpdate
        return reshaped(scatter(rows, reshaped(places, -1), terms), *x.shape)

    return _put(x, axes, write)


@composed(
    "IndexFill",
    inputs=[
        Input("x", BASIC),
        Input("indices", INDICES, domain=with_edge(index_into("x", "dim"))),
        Input("val", like="x"),
    ],
    outputs=outputs_like("y", "x"),
    attrs=attributes(dim=int),
    widen=False,
    choices=[FROM_END],
    grade=Grade.PEER,
)
def _index_fill(x: Traced, indices: Traced, val: Traced, *, dim: int) -> Traced:
    """`x` with `val` in the slices at `indices` along `dim`."""
    size = x.shape[normalize_axis(dim, x.rank, "dim")]
    chosen = op.ScatterUpdate(filled((size,), False, bool_), indices, True)
    return op.SelectV2(along("indices", chosen, x, dim), scalar("val", val), x)


@composed(
    "IndexFillD",
    inputs=alike("x assist1 assist2", REALS, assist1=whole(0, 1)),
    outputs=outputs_like("y", "x"),
    attrs=attributes(dim=int),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _index_fill_by_tables(x: Traced, keeps: Traced, values: Traced, *, dim: int) -> Traced:
    """`x` where `assist1` is positive, and `assist2` elsewhere. Those tables already reflect
    `dim`."""
    require_alike(x=x, assist1=keeps, assist2=values)
    return op.SelectV2(keeps > 0, x, values)


_BOUNDS = [index_input("begin"), index_input("end")]


@variant(
    "StridedSliceV3",
    of="StridedSliceV2",
    inputs=[
        Input("x", ALL),
        *_BOUNDS,
        *(index_input(x, optional=True) for x in ("axes", "strides")),
    ],
)
def _strided_slice(*inputs: TensorSpec | None) -> Any:
    """ONNX's Slice: `x[begin:end:strides]` on `axes`, by default the first ones."""
    return inputs, {}


def _slices(rank: int, begin: Ints, end: Ints, strides: Ints, axes: Ints | None) -> Any:
    axes = distinct_axes(range(len(begin)) if axes is None else axes, rank)
    if 0 in strides or len({*map(len, (begin, end, strides, axes))}) > 1:
        raise ArgumentError("begin, end, strides and axes must be equally long, and no stride 0")
    by_axis = dict(zip(axes, map(slice, begin, end, strides), strict=True))
    return tuple(by_axis.get(axis, slice(None)) for axis in range(rank))


def _assign_infer(var: TensorSpec, value: TensorSpec, *lists: TensorSpec | None) -> TensorSpec:
    if var.known and all(each is None or each.value is not None for each in lists):
        begin, end, strides, axes = (each and each.ints() for each in lists)
        key = _slices(var.rank, begin, end, strides, axes)  # type: ignore[arg-type]
        shape = tuple(len(range(size)[each]) for size, each in zip(var.shape, key, strict=True))
        require_broadcasts_to("input_value", value, shape, "the slice")
    return like_first(var)


@operator(
    "StridedSliceAssignV2",
    inputs=[
        *alike("var input_value", BASIC),
        *_BOUNDS,
        index_input("strides"),
        index_input("axes", optional=True),
    ],
    outputs=outputs_like("var", "var"),
    infer=_assign_infer,
    widen=False,
    choices=[NEW_TENSOR],
    grade=Grade.CONFIRMED,
)
def _assign_slice(var: Array, value: Array, *lists: Any) -> Array:
    """`var` with `input_value` in the slice `[begin:end:strides]` on `axes`."""
    y = var.copy()
    bounds: list[Any] = [None if x is None else x.ravel().tolist() for x in lists]
    y[_slices(var.ndim, *bounds)] = value
    return y


def _map_infer(x: TensorSpec, data_seq: TensorSpec, *_: Any, **__: Any) -> TensorSpec:
    require_rank("x", x, 1)
    if x.known and data_seq.known and (not x.size or data_seq.size % x.size):
        raise ArgumentError(
            f"data_seq must hold whole rows of {x.size}, got shape {data_seq.shape}"
        )
    return x.with_shape([1])


@operator(
    "MapIndex",
    inputs=each_of("x data_seq level_index?", (int32,)),
    outputs=outputs_like("y", "x"),
    attrs=attributes(transpose=False),
    infer=_map_infer,
    choices=["As in the vendor's script, `level_index` and `transpose` are not read."],
    grade=Grade.CONFIRMED,
)
def _map_index(x: Array, data_seq: Array, *_: Any, **__: Any) -> Array:
    """Which row of `data_seq` is the first to equal the vector `x`, or -1."""
    return np.append(np.flatnonzero((data_seq.reshape(-1, len(x)) == x).all(1)), -1)[:1]
