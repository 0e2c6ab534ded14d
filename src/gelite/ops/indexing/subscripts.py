"""Reading and writing by subscripts, masks and repeats, as PyTorch does."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.composition import composed
from gelite.core.domains import ANY, Bounds, Situation, index_into, whole, with_edge
from gelite.core.dtypes import (
    ALL,
    BASIC,
    FLOATS,
    INDICES,
    REALS,
    STORED,
    Array,
    DType,
    bool_,
    int32,
    int64,
)
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator, variant
from gelite.core.rules import (
    Ints,
    broadcast_shape,
    distinct_axes,
    like_first,
    normalize_axis,
    require_broadcasts_to,
    require_rank,
    require_shape,
)
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec, element_count
from gelite.core.tracing import Traced, op
from gelite.ops.indexing.gathering import ZEROS_AND_ONES, indexed_axes, kept_axes
from gelite.ops.indexing.indices import FROM_END
from gelite.ops.indexing.scatter_forms import NEW_TENSOR, any_order
from gelite.ops.operands import index_input, int_list, with_dim
from gelite.ops.parts import along, as_rows, filled, require_alike, reshaped, scalar
from gelite.ops.ports import alike, attributes, each_of, outputs_like, outputs_of
from gelite.ops.quant.groups import random_ends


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


def _masked_infer(x: TensorSpec, mask: TensorSpec, *_: TensorSpec) -> TensorSpec:
    require_broadcasts_to("mask", mask, x.shape, "x")
    return like_first(x)


def _few_enough(s: Situation) -> Any:
    copies = math.prod(s.shapes["x"]) // max(math.prod(s.shape), 1)
    chosen = s.rng.random(math.prod(s.shape)) < 0.5
    return chosen & (chosen.cumsum() * copies <= math.prod(s.shapes["updates"]))


_MASKED = [
    Input("x", BASIC),
    Input("mask", (bool_,), domain=_few_enough),
    Input("updates", like="x"),
]


@operator(
    "MaskedScatter",
    inputs=_MASKED,
    outputs=outputs_like("y", "x"),
    infer=_masked_infer,
    widen=False,
    grade=Grade.PEER,
)
def _masked_scatter(x: Array, mask: Array, updates: Array) -> Array:
    """`x` with the elements of `updates`, in turn, at the places where `mask` holds."""
    places, y = np.flatnonzero(np.broadcast_to(mask, x.shape)), x.copy()
    if len(places) > updates.size:
        raise ArgumentError(f"updates must have {len(places)} elements or more, got {updates.size}")
    y.reshape(-1)[places] = updates.reshape(-1)[: len(places)]
    return y


@variant(
    "MaskedScatterWithPosition",
    of="MaskedScatter",
    inputs=[*_MASKED[:2], Input("position", (int64,), ignored=True), _MASKED[2]],
    outputs=outputs_like("x", "x"),
    choices=[NEW_TENSOR],
)
def _masked_scatter_at(x: TensorSpec, mask: TensorSpec, _: TensorSpec, updates: TensorSpec) -> Any:
    """MaskedScatter. `position`, the running count of `mask`, is not read."""
    return [x, mask, updates], {}


def _select_infer(x: TensorSpec, mask: TensorSpec) -> TensorSpec:
    broadcast_shape(x=x, mask=mask)
    return x.with_shape([UNKNOWN])


@operator(
    "MaskedSelectV3",
    inputs=[Input("x", BASIC), Input("mask", (bool_,))],
    outputs=outputs_like("y", "x"),
    infer=_select_infer,
    widen=False,
    grade=Grade.PEER,
)
def _masked_select(x: Array, mask: Array) -> Array:
    """A vector of the elements of `x` at which `mask` holds. The two broadcast."""
    x, mask = np.broadcast_arrays(x, mask)
    return x.reshape(-1).compress(mask.reshape(-1))


_FLATTENED = 1000  # the vendor's way to give no axis


def _repeats(s: Situation, repeated: int, single: int) -> Array:
    count = math.prod(s.shape)
    if count == 1:
        return np.array(repeated // max(single, 1))
    return np.diff(random_ends(s.rng, count, repeated), prepend=0)


def _axis_of(axis: int, rank: int) -> int:
    return axis % rank if axis == _FLATTENED and rank else normalize_axis(axis, rank)


def _repeats_for_output(s: Situation) -> Array:
    axis = _axis_of(s.integer("axis", _FLATTENED), len(s.shapes["x"]))
    return _repeats(s, s.output()[axis], s.dim("x", axis))


def _repeat_counts(repeats: TensorSpec) -> Ints:
    if min(counts := int_list("repeats", repeats), default=0) < 0:
        raise ArgumentError(f"repeats must not be negative, got {min(counts)}")
    return counts


def _repeat_infer(x: TensorSpec, repeats: TensorSpec, *, axis: int) -> TensorSpec:
    axis, counts = _axis_of(axis, x.rank), _repeat_counts(repeats)
    if len(counts) == 1:
        return x.with_shape(with_dim(x.shape, axis, element_count((x.shape[axis], *counts))))
    require_shape("repeats", repeats, (x.shape[axis],), f"axis {axis} of x")
    return x.with_shape(with_dim(x.shape, axis, sum(counts)))


@operator(
    "RepeatInterleave",
    inputs=[Input("x", STORED), index_input("repeats", domain=_repeats_for_output)],
    outputs=outputs_like("y", "x"),
    attrs=attributes(axis=_FLATTENED),
    infer=_repeat_infer,
    widen=False,
    choices=["As in the vendor's script, the default `axis` is taken modulo the rank."],
    grade=Grade.PEER,
)
def _repeat(x: Array, repeats: Array, *, axis: int) -> Array:
    """Each slice along `axis`, `repeats` times: one count for all, or one for each."""
    return np.repeat(x, repeats, axis % x.ndim)


def _repeats_for_gradient(s: Situation) -> Array:
    axis = normalize_axis(s.integer("axis", -1), len(s.shapes["y_grad"]))
    return _repeats(s, s.dim("y_grad", axis), s.output()[axis])


@composed(
    "RepeatInterleaveGrad",
    inputs=[Input("y_grad", FLOATS), index_input("repeats", domain=_repeats_for_gradient)],
    outputs=outputs_like("x_grad", "y_grad"),
    attrs=attributes(axis=-1),
    grade=Grade.CONFIRMED,
)
def _repeat_gradient(grad: Traced, repeats: Traced, *, axis: int) -> Traced:
    """The sums of the runs along `axis` whose lengths are `repeats`, or all its one element."""
    axis, counts = normalize_axis(axis, grad.rank), _repeat_counts(repeats.spec)
    size = grad.shape[axis]
    counts *= size // counts[0] if len(counts) == 1 and counts[0] else 1
    if sum(counts) != size:
        raise ArgumentError(f"repeats must cover the {size} slices of y_grad, got {sum(counts)}")
    zeros = filled(with_dim(grad.shape, axis, len(counts)), 0, grad.dtype)
    return op.InplaceIndexAdd(zeros, np.repeat(np.arange(len(counts)), counts), grad, axis=axis)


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


def _runs_infer(x: TensorSpec, *, axis: int, out_idx: DType, **_: bool) -> list[TensorSpec]:
    counts = TensorSpec([UNKNOWN], out_idx)
    if axis == _FLATTENED:
        return [x.with_shape([UNKNOWN]), x.with_dtype(out_idx), counts]
    axis = normalize_axis(axis, x.rank)
    return [
        x.with_shape(with_dim(x.shape, axis, UNKNOWN)),
        counts.with_shape([x.shape[axis]]),
        counts,
    ]


@operator(
    "UniqueConsecutive",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", like="x"), *outputs_of("idx count", int64, int32, typed_by="out_idx")],
    attrs=[
        *attributes(return_idx=False, return_counts=False, axis=_FLATTENED),
        Attr("out_idx", Kind.TYPE, int64, one_of(*INDICES)),
    ],
    infer=_runs_infer,
    widen=False,
    choices=["`idx` and `count` are filled in, whether or not they are asked for."],
    grade=Grade.PEER,
)
def _runs(x: Array, *, axis: int, **_: Any) -> tuple[Array, ...]:
    """One of each run of equal slices along `axis`, each slice's run, and each run's length.

    The default `axis` stands for the flattened `x`.
    """
    along, rows = (0, x.reshape(-1)) if axis == _FLATTENED else (axis, np.moveaxis(x, axis, 0))
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    firsts, runs = np.flatnonzero(starts), starts.cumsum() - 1
    runs = runs.reshape(x.shape) if axis == _FLATTENED else runs
    return np.moveaxis(rows[firsts], 0, along), runs, np.diff(firsts, append=len(rows))
