"""Slices, gathers, scatters and reductions."""

from typing import Any

from gelite.core.dtypes import int32, int64
from gelite.core.tracing import Traced, op
from gelite.formats.mindir.lowering import (
    Choice,
    Sizes,
    Type,
    chosen,
    lowering,
    one_int,
    sizes,
    type_of,
)
from gelite.graph.frontend.sizes import scalar


@lowering("StridedSlice")
def strided_slice(
    x: Traced,
    begin: Sizes,
    end: Sizes,
    strides: Sizes,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Traced:
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "ellipsis_mask": ellipsis_mask}
    masks |= {"new_axis_mask": new_axis_mask, "shrink_axis_mask": shrink_axis_mask}
    return op.StridedSlice(x, sizes(begin), sizes(end), sizes(strides), **masks)


@lowering("Slice")
def block(x: Traced, begin: Sizes, size: Sizes) -> Traced:
    return op.Slice(x, sizes(begin), sizes(size))


@lowering("SliceExt", "SliceExtView")
def slice_along(x: Traced, axis: int, start: Sizes, end: Sizes, step: Sizes) -> Traced:
    return op.StridedSliceV2(x, sizes(start), sizes(end), [axis], sizes(step))


@lowering("SelectExt", "SelectExtView")
def item_along(x: Traced, axis: int, place: int | Traced) -> Traced:
    return op.GatherV2(x, place, axis, negative_index_support=True)


@lowering("TensorCopySlices")
def with_slice(x: Traced, value: Traced, begin: Sizes, end: Sizes, strides: Sizes) -> Traced:
    return op.StridedSliceAssignV2(x, value, sizes(begin), sizes(end), sizes(strides))


@lowering("Gather", "GatherV2")
def gather(x: Traced, indices: Traced, axis: int | Traced, batch_dims: int = 0) -> Traced:
    return op.GatherV2(
        x, indices, one_int(axis), batch_dims=batch_dims, negative_index_support=True
    )


@lowering("GatherD")
def gather_elements(x: Traced, axis: int | Traced, indices: Traced) -> Traced:
    return op.GatherElements(x, indices, dim=one_int(axis))


@lowering("GatherNd")
def gather_points(x: Traced, indices: Traced) -> Traced:
    return op.GatherNd(x, indices, negative_index_support=True)


@lowering("ScatterNd")
def scatter(indices: Traced, updates: Traced, shape: Sizes) -> Traced:
    return op.ScatterNd(indices, updates, sizes(shape).astype(indices.dtype))


@lowering("TensorScatterUpdate")
def set_points(x: Traced, indices: Traced, updates: Traced) -> Traced:
    return op.ScatterNdUpdate(x, indices, updates)


@lowering("TensorScatterAdd")
def add_to_points(x: Traced, indices: Traced, updates: Traced) -> Traced:
    return op.ScatterNdAdd(x, indices, updates)


@lowering("TensorScatterElements")
def scatter_elements(
    x: Traced, indices: Traced, updates: Traced, axis: int = 0, reduction: Choice = "none"
) -> Traced:
    return op.ScatterElements(
        x, indices, updates, axis=axis, reduction=chosen("reduction", reduction, ("none", "add"))
    )


@lowering("UnsortedSegmentSum")
def segment_sums(x: Traced, ids: Traced, count: int | Traced) -> Traced:
    return op.UnsortedSegmentSum(x, ids, count)


@lowering("OneHot")
def one_hot(
    indices: Traced, depth: int | Traced, on: Traced, off: Traced, axis: int = -1
) -> Traced:
    return op.OneHot(indices, scalar(sizes(depth)).astype(int32), on, off, axis=axis)


@lowering("MaskedSelect")
def masked(x: Traced, mask: Traced) -> Traced:
    return op.MaskedSelectV3(x, mask)


@lowering("NonZero")
def nonzero(x: Traced) -> Traced:
    return op.NonZero(x)


@lowering("TopK")
def top(x: Traced, k: int | Traced, sorted: bool = True) -> Any:
    """Always sorted."""
    return op.outputs("TopKV2", x, scalar(sizes(k)).astype(int32))


@lowering("Sort")
def sort(x: Traced, axis: int = -1, descending: bool = False) -> Any:
    return op.outputs("Sort", x, axis=axis, descending=descending, stable=True)


def _declare_reduction(name: str, newer: str) -> None:
    @lowering(name)
    def reduce(
        x: Traced, axis: Sizes | None = (), keep_dims: bool = False, skip_mode: bool = False
    ) -> Traced:
        return op(
            name,
            x,
            sizes(() if axis is None else axis),
            keep_dims=keep_dims,
            noop_with_empty_axes=skip_mode,
        )

    @lowering(*newer.split())
    def reduce_as_type(
        x: Traced, axis: Sizes | None = (), keep_dims: bool = False, dtype: Type | None = None
    ) -> Traced:
        is_narrow = name in ("ReduceSum", "ReduceProd") and x.dtype.kind in "biu"
        return reduce(
            x.astype((int64 if is_narrow else x.dtype) if dtype is None else type_of(dtype)),
            axis,
            keep_dims,
        )


for _name, _newer in {
    "Sum": "SumExt",
    "Mean": "MeanExt",
    "Prod": "ProdExt",
    "Max": "Max",
    "Min": "Min",
    "All": "",
    "Any": "",
}.items():
    _declare_reduction(f"Reduce{_name}", _newer)


def _declare_search(name: str, label: str) -> None:
    @lowering(name.capitalize())
    def position(x: Traced, axis: int = -1, output_type: Type = int32) -> Traced:
        return op(label, x, axis, dtype=type_of(output_type))

    @lowering(f"{name}WithValue")
    def position_and_value(x: Traced, axis: int = 0, keep_dims: bool = False) -> Any:
        return op.outputs(f"{name}WithValue", x, dimension=axis, keep_dims=keep_dims)


_declare_search("ArgMax", "ArgMaxV2")
_declare_search("ArgMin", "ArgMin")


@lowering("CumSum")
def running_sums(
    x: Traced, axis: int | Traced, exclusive: bool = False, reverse: bool = False
) -> Traced:
    return op.Cumsum(x, one_int(axis), exclusive=exclusive, reverse=reverse)


@lowering("CumProd")
def running_products(
    x: Traced, axis: int | Traced, exclusive: bool = False, reverse: bool = False
) -> Traced:
    return op.Cumprod(x, one_int(axis), exclusive=exclusive, reverse=reverse)
